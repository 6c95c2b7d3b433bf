# The manager's Configuration that the samples in devices/ need. The sandbox has these mappings already.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  deviceClassMappings:
  - name: example.com/gpu
    deviceClassNames: [gpu.example.com]
  - name: example.com/gpu-memory
    deviceClassNames: [partition.example.com]
    sources:
    - counter:
        name: memory
        driver: partition.example.com
        deviceSelector:
          cel: {expression: "device.driver == 'partition.example.com'"}
