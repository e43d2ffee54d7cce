# Describes four nodes of eight GPUs as one cluster, with one pod on each:
#
#   kubectl apply -f indexed-job.yaml
#   kubectl wait --for=condition=complete --timeout=15m job/gputopo
#   kubectl logs job/gputopo >cluster.json
#
# The image needs gputopo and torch, whose store the pods meet in. For another number of nodes, change completions,
# parallelism and --world-size together.
apiVersion: v1
kind: Service
metadata:
  name: gputopo
spec:
  clusterIP: None  # headless, which gives the first pod the name gputopo-0.gputopo
  publishNotReadyAddresses: true
  selector:
    job-name: gputopo
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gputopo
spec:
  completionMode: Indexed  # sets JOB_COMPLETION_INDEX, the rank; no variable gives the size
  completions: 4
  parallelism: 4
  backoffLimit: 0  # a pod that is started again would find the others gone
  template:
    spec:
      subdomain: gputopo
      restartPolicy: Never
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  job-name: gputopo
      containers:
        - name: detect
          image: gputopo:0.2.0  # your own
          workingDir: /tmp
          # A pod's log mixes output and errors. So every pod prints the cluster alone, or else what went wrong.
          # The time-out leaves time for the slowest node to pull the image.
          command:
            - sh
            - -c
            - |
              gputopo detect --world-size 4 --timeout 600 --out cluster.json 2>messages && exec cat cluster.json
              cat messages
              exit 1
          env:
            - name: GPUTOPO_HOSTNAME  # a pod's own host name is not the node's
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: MASTER_ADDR
              value: gputopo-0.gputopo
          resources:
            limits:
              nvidia.com/gpu: 8  # add the RDMA resource that your training pods ask for, to see their NICs
