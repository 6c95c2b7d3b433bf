apiVersion: v1
type: postrenderer/v1
name: loopback
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${LOOPBACK_PYTHON}
      args: ["${HELM_PLUGIN_DIR}/rewire.py"]
