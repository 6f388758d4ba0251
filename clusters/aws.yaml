# A head and two to eight GPU workers on EC2: ray up clusters/aws.yaml
# Set the image, AMI and instance profile first. docs/deploying.md writes ~/.idiomgrid.env from your environment.
cluster_name: idiomgrid
auth_mode: token  # `ray up` sends RAY_AUTH_TOKEN to the nodes.
max_workers: 8
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/idiomgrid:0.1.0
  container_name: idiomgrid
  pull_before_run: true
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # The head runs the job's driver, and no cells.
    node_config:
      InstanceType: m7i.2xlarge
      ImageId: &ami ami-00000000000000000  # Ubuntu with Docker, NVIDIA's container toolkit and a CUDA 13 driver.
      # Its role reaches the bucket, so no keys are needed. The head also starts EC2 instances and passes them the role.
      IamInstanceProfile: &profile {Name: idiomgrid}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 400, VolumeType: gp3}
  gpu:
    min_workers: 2
    max_workers: 8
    resources: {CPU: 16, GPU: 1}
    node_config:
      InstanceType: g6e.4xlarge  # One L40S of 48 GB.
      ImageId: *ami
      BlockDeviceMappings: *disk
      IamInstanceProfile: *profile

file_mounts:
  ~/.idiomgrid.env: ~/.idiomgrid.env

# The image has everything. Without these, Ray's defaults would install packages over it.
setup_commands: []
head_setup_commands: []

# The jobs API stays on the head's loopback: reach it with `ray dashboard clusters/aws.yaml`.
head_start_ray_commands:
  - ray stop
  - . ~/.idiomgrid.env && ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - . ~/.idiomgrid.env && ray start --address=$RAY_HEAD_IP:6379
