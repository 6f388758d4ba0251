SDPBackend = sdpa_kernel = None
