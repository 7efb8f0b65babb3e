"""poolfit beside an autoscaler's own spot-first set-up, through reclaims and stock-outs."""
