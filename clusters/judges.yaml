# The judges as a standing service: serve deploy clusters/judges.yaml
# Every node needs idiomgrid installed. docs/judges.md has the routes and settings.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1  # Any other address needs IDIOMGRID_JUDGE_TOKEN in the environment of `ray start` on every node.
  port: 8000
applications:
  - name: idiomgrid-judges
    route_prefix: /
    import_path: idiomgrid.cluster.deploy:application
    args:
      benchmark: quickstart  # The CPU judges. `paper` has the two vLLM judges, and needs a GPU for each.
      set:
        judges.meaning.max_replicas: 2
        judges.tone.max_replicas: 2
        judges.iv.max_replicas: 2
