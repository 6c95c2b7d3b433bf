"""Kueue's feature gates, and what each does here.

Every gate of Kueue v0.19 is accepted, so that an existing Configuration loads unchanged. The sets
below say which are obeyed. Setting any other to a value that pykueue cannot honour gives a warning,
or an error if the gate is locked.
"""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from pykueue.api.faults import Fault
from pykueue.api.syntax import GO_BOOLEANS, quoted


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# On by default, and obeyed when turned off.
SWITCHABLE = _names("""
    AdmissionFairSharing AdmissionGatedBy AssignQueueLabelsForPods
    CleanupProvisioningRequestsOnEviction ElasticJobsViaWorkloadSlices
    FairSharingPreemptWithinNominal
    FairSharingPrioritizeNonBorrowing FinishOrphanedWorkloads FlavorFungibility KueueDRAIntegration
    KueueDRAIntegrationExtendedResource KueueDRAIntegrationPartitionableDevices
    KueueDRARejectWorkloadsWhenDRADisabled LWSImmutableGroupSize LocalQueueMetrics
    MetricForWorkloadCreationLatency MetricsForCohorts PartialAdmission PrioritySortingWithinCohort
    QuotaCheckStrategy ReclaimablePods SkipReassignmentForPodOwnedWorkloads TASFailedNodeReplacement
    TASFailedNodeReplacementFailFast TASProfileMixed TASReplaceNodeOnNodeTaints
    TASReplaceNodeOnPodTermination TASValidateWorkloadSliceSize TLSOptions TopologyAwareScheduling
    VisibilityOnDemand WorkloadIdentifierAnnotations WorkloadValidateResourcesAreNonNegative
    WorkloadValidationForPodSetMetadata
""")
# Off by default, and obeyed when turned on. Only the Configuration asks about these.
OPT_IN = _names("DisableWaitForPodsReady SparkApplicationIntegration")
# On by default, with no switch built here.
ALWAYS_ON = _names("""
    DeferRayServiceFinalizationForRedisCleanup FlavorFungibilityPreserveScanProgress
    PodIntegrationValidateGroupOwner RemoveFinalizersWithStrictPatch SchedulingEquivalenceHashing
    SkipAncestorCheckForDeletedWorkloads TASAssignmentsEncodingByHostnamePrefix
    TASCacheNodeMatchResults TASCachingRemainingResources TASHandleOverlappingFlavors
    TASMultiLayerTopology TASRecomputeAssignmentWithinSchedulingCycle ValidateRayAndSparkJobUpdates
    VectorizedResourceRequests
""")
# On by default in Kueue, for features that pykueue leaves out.
LEFT_OUT = _names("""
    MultiKueue MultiKueueAdaptersForCustomJobs MultiKueueIncrementalDispatcherConfig
    MultiKueueIncrementalDispatcherRespectConfigOrder MultiKueueRemoteSpecSync
""")
# Kueue refuses to change these two sets, and so does pykueue.
LOCKED_ON = _names("""
    HierarchicalCohorts ManagedJobsNamespaceSelectorAlwaysRespected
    MultiKueueRedoAdmissionOnEvictionInWorker MultiKueueWaitForWorkloadAdmitted
    ObjectRetentionPolicies PropagateBatchJobLabelsToWorkload SkipFinalizersForPodsSuspendedByParent
""")
LOCKED_OFF = _names("MultiKueueAllowInsecureKubeconfigs")
# Off by default, for a feature that pykueue has without it.
NOT_NEEDED = _names("ElasticJobsViaWorkloadSlicesWithTAS")
# Off by default, and not built.
NOT_BUILT = _names("""
    ConcurrentAdmission CustomMetricLabels FailureRecoveryPolicy
    FastQuotaReleaseInPodIntegration KueueDRAIntegrationConsumableCapacity MultiKueueClusterProfile
    MultiKueueKubeConfigPathValidation MultiKueueManagerQuotaAutomation
    MultiKueueOrchestratedPreemption PrioritizePreemptorWorkloads PriorityBoost
    RecomputeAssignmentUponPreemptionTargetsOverlap RejectUpdatesToCQWithInvalidOnFlavors
    SchedulerLibraryIntegration SchedulerLongRequeueInterval SchedulerTimestampPreemptionBuffer
    ShortWorkloadNames TASBalancedPlacement TASCacheTopologyTree
    TASReplaceNodeDueToNotReadyOverFixedTime TASRespectNodeAffinityPreferred
    UnadmittedWorkloadsExplicitStatus UnadmittedWorkloadsObservability
    WorkloadPriorityClassDefaulting WorkloadRequestUseMergePatch
""")

DEFAULTS = {
    **dict.fromkeys(SWITCHABLE | ALWAYS_ON | LEFT_OUT | LOCKED_ON, True),
    **dict.fromkeys(LOCKED_OFF | NOT_BUILT | NOT_NEEDED | OPT_IN, False),
}

_NODE_REPLACEMENT = _names("""
    TASFailedNodeReplacementFailFast TASReplaceNodeDueToNotReadyOverFixedTime
    TASReplaceNodeOnPodTermination
""")
# For a gate, those that may be on only while it is.
_DEPENDANTS = {
    "TopologyAwareScheduling": _NODE_REPLACEMENT
    | _names("""
        ElasticJobsViaWorkloadSlicesWithTAS TASBalancedPlacement TASFailedNodeReplacement
        TASHandleOverlappingFlavors TASMultiLayerTopology TASProfileMixed
        TASRecomputeAssignmentWithinSchedulingCycle TASReplaceNodeOnNodeTaints
        TASRespectNodeAffinityPreferred
    """),
    "TASFailedNodeReplacement": _NODE_REPLACEMENT,
    "KueueDRAIntegration": _names("""
        KueueDRAIntegrationConsumableCapacity KueueDRAIntegrationExtendedResource
        KueueDRAIntegrationPartitionableDevices
    """),
    "ElasticJobsViaWorkloadSlices": _names("ElasticJobsViaWorkloadSlicesWithTAS"),
    "UnadmittedWorkloadsObservability": _names("UnadmittedWorkloadsExplicitStatus"),
}


def parse_gates(flag: str) -> dict[str, bool]:
    """Parse the value of --feature-gates, such as "A=true,B=false", or raise ValueError."""
    gates = {}
    for entry in filter(str.strip, flag.split(",")):
        name, _, value = (part.strip() for part in entry.partition("="))
        if value not in GO_BOOLEANS:
            raise ValueError(f"{quoted(entry)} must be NAME=true or NAME=false")
        gates[name] = GO_BOOLEANS[value]
    return gates


def gate_faults(field: str, given: Mapping[str, bool]) -> Iterator[Fault]:
    """Yield the gates that are unknown, locked, or on without a gate that they need."""
    for name, value in given.items():
        if name not in DEFAULTS:
            hint = "".join(f" Did you mean {m}?" for m in get_close_matches(name, DEFAULTS, 1, 0.8))
            yield Fault(field, f"{quoted(name)} is not a feature gate of Kueue v0.19.{hint}")
        elif name in LOCKED_ON | LOCKED_OFF and value != DEFAULTS[name]:
            yield Fault(field, f"{name} is locked to {str(not value).lower()}. Remove it.")
    states = DEFAULTS | dict(given)
    for needed, dependants in _DEPENDANTS.items():
        if not states[needed] and (on := sorted(name for name in dependants if states[name])):
            yield Fault(field, f"{needed} is off, so these must be off too: {', '.join(on)}")


def gate_warnings(given: Mapping[str, bool]) -> Iterator[str]:
    """Yield a line for each gate that is set to a value that has no effect."""
    off_by_dependency = {
        name
        for needed, dependants in _DEPENDANTS.items()
        if given.get(needed) is False
        for name in dependants
    }
    for name, value in sorted(given.items()):
        if value and name in LEFT_OUT | NOT_BUILT:
            yield f"feature gate {name}=true has no effect: pykueue does not have that feature"
        elif not value and name in ALWAYS_ON - off_by_dependency:
            yield f"feature gate {name}=false has no effect: pykueue has no switch for it"
