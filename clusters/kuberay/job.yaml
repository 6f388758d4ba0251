# Runs one benchmark on the cluster of cluster.yaml, with the code in the image.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: idiomgrid-quickstart
spec:
  clusterSelector:
    ray.io/cluster: idiomgrid
  entrypoint: /opt/idiomgrid/jobs/grid.py quickstart --out s3://bucket/store
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: registry.example.com/idiomgrid:0.1.0
          env:
            - {name: RAY_AUTH_MODE, value: token}
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: idiomgrid-ray-token, key: auth_token}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "1", memory: 1Gi}
