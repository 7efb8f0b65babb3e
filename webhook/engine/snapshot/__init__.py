"""What is known of a cluster when a pod is decided."""
