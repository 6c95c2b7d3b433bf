"""Works out what the devices of dynamic resource allocation (DRA) are charged.

A pod spec does not say which devices the pod gets. It names claim templates, whose requests name
DeviceClasses, which the Configuration maps to resources. The size of a partition is only in the
ResourceSlices that a driver publishes. Each of those has a watch of its own and can change at any
time, so each module also says whom a change affects.

Read the modules in this order:

1. `demands.py` adds the devices to a pod set's demand, which the scheduler treats like cpu.
2. `claim_charges.py` has the charge of one claim template, from the counts in `inventory.py`.
3. `extended_resources.py` is for containers that request a DeviceClass as a resource.
4. `waiting_pods.py` is for gated pods, whose ResourceClaims may be older than their templates.
5. `held_devices.py` has what a live pod really holds, from which `../live_pods/` takes the excess.
6. `node_devices.py` counts the devices of each node, for topology-aware scheduling.

`../outgrown.py` finds the Workloads whose demand has grown past their admission.
"""
