"""Simulators of what needs containers or a cloud: the kubelet, the autoscaler and some operators.

They run in one process (`__main__`) and act only through the API server. Each is a small reconciler
on the informer and work queue of `informer`. Start with `kubelet`.
"""
