"""Simulators of what cannot run without containers: the kubelet and two third-party operators."""
