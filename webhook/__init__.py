"""poolfit: sends each new pod to the node pool, and each peer pod to the VM type, that fits it."""

__version__ = "0.4.0"
