"""Selectors, by what Kubernetes makes of them for one device.

`e2e/parity/test_device_selectors.py` checks these lists against a real API server and scheduler.
"""

DRIVER = "gpu.example.com"
DEVICE = {
    "attributes": {
        "model": {"string": "NVIDIA H100 80GB"},
        "index": {"int": 3},
        "one": {"int": 1},
        "healthy": {"bool": True},
        "empty": {"string": ""},
        "zero": {"string": "0"},
        "driverVersion": {"version": "570.124.6"},
        "beta": {"version": "1.0.0-beta.11+build.5"},
        f"{DRIVER}/qualified": {"string": "yes"},
        "resource.kubernetes.io/pcieRoot": {"string": "pci0000:00"},
    },
    "capacity": {"memory": {"value": "80Gi"}, "other.example.com/share": {"value": "1500m"}},
}


def _lines(text):
    """Return each line as an expression, with $A for the attributes and $M for the memory."""
    text = text.replace("$A", f"device.attributes['{DRIVER}']")
    return text.replace("$M", f"device.capacity['{DRIVER}'].memory").strip().splitlines()


MATCHING = _lines(r"""
true
device.driver == 'gpu.example.com'
device.driver.endsWith(".example.com") // a comment
has(device.driver) && has(device.attributes)
$A.model == 'NVIDIA H100 80GB'
$A['model'] != 'A100'
$A.model in ['A100', 'NVIDIA H100 80GB']
$A.model != '0' && $A.model != '1' && $A.zero == '0'
$A.model != $A.empty
$A.qualified == 'yes'
$A.healthy
$A.empty == ''
$A.index >= 3 && $A.index % 2 == 1
$A.index < 3.5 && $A.index == 3.0 && $A.index == 3u
$A.index in [1, 2, 3]
$A.index != '3'
$A.one != true
$A.driverVersion != '570.124.6'
device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'
device.attributes[device.driver].index == 3
device.attributes['gpu.' + 'example.com']['in' + 'dex'] == 3
has($A.model) && !has($A.profile)
'model' in $A && !('profile' in $A)
'gpu.example.com' in device.attributes && $A.index == 3
!('unknown.example' in device.attributes) && size(device.attributes['unknown.example']) == 0
!has(device.attributes['unknown.example'].model)
!has(device.capacity['unknown.example'].memory)
size(device.attributes[device.driver + '.x']) == 0
size(device.attributes.unknown) == 0
has(device.attributes.unknown)
device.attributes[?'unknown.example'].hasValue()
device.attributes[?'gpu.example.com'].?index.orValue(0) == 3
size(device.attributes) == 2 && size($A) == 9 && device.capacity.size() == 2
device.attributes.exists(domain, 'pcieRoot' in device.attributes[domain])
device.attributes.exists(d, device.attributes[d].exists(name, name == 'index'))
$A.exists(name, $A[name] == 'yes')
$A.exists_one(name, name.startsWith('dr'))
$A.filter(name, name.contains('e')).size() == 9
$A.exists(name, value, name == 'qualified' && value == 'yes')
[3, 4].all(i, n, n == i + $A.index)
[1, 2].map(n, n * $A.index) == [3, 6]
['A100', 'H100'].exists(model, $A.model.contains(model))
{'NVIDIA H100 80GB': 2}[$A.model] == 2
$A.missing == 1 || true
!($A.missing in [])
!($A.missing == 1 && false)
$A.healthy ? $A.index == 3 : $A.missing == 1
cel.bind(gpu, $A, gpu.healthy && gpu.index == 3)
cel.bind(d, device, cel.bind(all, d.attributes, size(all['unknown.example']) == 0))
cel.bind(device, 1, device == 1)
cel.bind(unused, $A.missing, true)
$A.?profile.orValue('none') == 'none'
$A.?model.orValue('') == 'NVIDIA H100 80GB'
$A[?'index'].hasValue() && $A.?index.value() == 3
$A.?profile.or($A.?qualified).value() == 'yes'
optional.none().or(optional.of(1)).hasValue()
$A.?index.optMap(n, n + 1).orValue(0) == 4
!optional.ofNonZeroValue($A.empty).hasValue()
size([?$A.?profile, ?$A.?model]) == 1
$A.model.lowerAscii().matches('^.*h100.*$')
$A.model.matches(r'(?i)h\d{3}\b')
matches($A.model, 'H100|A100')
['^A', '^N'].exists(pattern, $A.model.matches(pattern))
'é'.matches(r'^\pL$')
$A.model.find('[0-9]+GB') == '80GB' && $A.model.find('x') == ''
$A.model.startsWith('NVIDIA') && $A.model.upperAscii().contains('H100')
$A.model.split(' ')[1] == 'H100'
$A.model.split(' ', 2)[1] == 'H100 80GB'
$A.model.replace('0', 'o', 2) == 'NVIDIA H1oo 80GB'
$A.model.substring(7, 11) == 'H100' && $A.model.charAt(0) == 'N'
$A.model.substring(12, 16) == '80GB' && $A.model.substring(16) == ''
$A.model.indexOf('0') == 9 && $A.model.lastIndexOf('0') == 13
' a '.trim() == 'a' && size('é') == 1 && $A.model > 'A'
string($A.index) == '3' && int($A.zero) == 0 && double($A.index) == 3.0
$M.compareTo(quantity('80Gi')) == 0
$M.compareTo(quantity('80G')) == 1 && $M.compareTo(quantity('1Ti')) == -1
$M.isGreaterThan(quantity('40Gi')) && $M.isLessThan(quantity('1e12'))
$M == quantity('81920Mi')
$M in [quantity('40Gi'), quantity('80Gi')]
$M.isInteger() && $M.asInteger() == 85899345920
$M.sub(quantity('79Gi')).add(1) == quantity('1073741825')
sign($M) == 1 && sign(quantity('-1m')) == -1 && sign(quantity('0')) == 0
device.capacity['other.example.com'].share.asApproximateFloat() == 1.5
!device.capacity['other.example.com'].share.isInteger()
quantity('0.1n') == quantity('1n')
isQuantity('1.5Gi') && !isQuantity('1GB') && !isQuantity('')
$A.driverVersion.compareTo(semver('570.124.6')) == 0
$A.driverVersion.isGreaterThan(semver('570.99.0'))
$A.driverVersion.isLessThan(semver('1000.0.0'))
$A.driverVersion.major() == 570 && $A.driverVersion.minor() == 124 && $A.driverVersion.patch() == 6
$A.driverVersion == semver('570.124.6+other')
$A.beta.isLessThan(semver('1.0.0')) && $A.beta.isGreaterThan(semver('1.0.0-beta.2'))
$A.beta.isGreaterThan(semver('1.0.0-beta')) && $A.beta.isLessThan(semver('1.0.0-beta.a'))
isSemver('1.2.3-rc.1') && !isSemver('v1.2.3') && !isSemver('1.2') && !isSemver('1.02.3')
!isSemver('1.2.3-01') && !isSemver('1.2.3+') && !isSemver('1.2.3\n')
semver('v1.02', true) == semver('1.2.0') && isSemver('7', true) && !isSemver('1.2-rc', true)
""")

NOT_MATCHING = _lines(r"""
false
device.driver == 'gpu.example.org'
$A.model == 'A100'
$A.model in ['A100', 'T4']
$A.model.matches('^H100')
$A.index == '3'
$A.one == true
$A.healthy == 1
'570.124.6' == $A.driverVersion
has($A.profile) && $A.profile == '1g.10gb'
has($A.memory)
'unknown.example' in device.capacity
$M.isGreaterThan(quantity('80Gi'))
$A.driverVersion.compareTo(semver('571.0.0')) >= 0
$A.all(name, value, value == 'yes')
device.driver == 'gpu.example.org' && isURL($A.model)
""")

FAILING = _lines(r"""
$A.profile == '1g.10gb'
$A.profile != '1g.10gb'
$A.profile == '1g.10gb' || false
device.attributes['unknown.example'].model == 'A100'
device.capacity['gpu.example.com'].cores.isGreaterThan(quantity('1'))
$A.?profile.value() == ''
$A.model
$A.model > 3
$A.index.startsWith('3')
$A.index.matches('3')
$A.model.major() == 1
$A.model.compareTo(semver('1.0.0')) == 1
$A.driverVersion.compareTo(quantity('1')) == 1
$A.driverVersion.startsWith('570')
$A.driverVersion > '500'
string($A.driverVersion) == '570.124.6'
$M.isGreaterThan(quantity('40GB'))
$A.driverVersion.isGreaterThan(semver('550'))
device.capacity['other.example.com'].share.asInteger() == 1
$A.index / 0 == 1
$A.index + 9223372036854775807 > 0
[1][$A.index] == 1
$A.model.substring(99) == ''
$A.model.substring(3, 2) == ''
""")

# Kubernetes ends in an error here. pykueue finds no match, which comes to the same.
FAILING_ONLY_THERE = _lines("$A.driverVersion == '570.124.6'")

# Kubernetes finds a match, and pykueue cannot judge.
UNSUPPORTED = _lines(r"""
isURL('https://example.com')
ip('10.0.0.1').family() == 4
sets.contains([1, 2], [$A.one])
[1, 2].isSorted() && [1, 2].sum() == 3
[1, 2].indexOf(2) == 1
$A.model.indexOf('0', 99) == -1
$A.model.findAll('0').size() == 3
size('%d'.format([3])) == 1
duration('1h') > duration('1m')
size(b'ab') == 2
size([type($A.model)]) == 1
[1].transformList(i, n, n) == [1]
[device.attributes][0]['gpu.example.com'].healthy
quantity('1e100').isGreaterThan($M)
""")

REFUSED = _lines(r"""
device.driver ==
device.driver = 'a'
device.driver
device.name == 'a'
devise.driver == 'a'
device.driver == 1
device.driver.frobnicate()
$M > quantity('1Gi')
$M.isGreaterThan('1Gi')
$M.major() == 1
semver('1.0.0').compareTo($M) == 1
$M.sign() == 1
""")
