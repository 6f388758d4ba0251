# A head and two workers of one GPU each, for KubeRay 1.6 or later. docs/deploying.md creates the two secrets.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: idiomgrid
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
    secretName: idiomgrid-ray-token
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # The head runs the job's driver, and no cells.
    template:
      spec:
        containers:
          - name: ray
            image: registry.example.com/idiomgrid:0.1.0
            envFrom:
              - secretRef: {name: idiomgrid-environment}
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: registry.example.com/idiomgrid:0.1.0
              envFrom:
                - secretRef: {name: idiomgrid-environment}
              resources:
                # The disk holds the models that a worker downloads.
                requests: {cpu: "8", memory: 96Gi, ephemeral-storage: 300Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "8", memory: 96Gi, nvidia.com/gpu: "1"}
