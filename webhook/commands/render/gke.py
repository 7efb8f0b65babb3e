"""OpenTofu for a GKE Standard cluster with a system pool and one pool a tier."""

from webhook.commands.generated import Generated
from webhook.commands.render.gke_pools import GkePool, plan_pools, unchecked_labels
from webhook.commands.render.hcl import Block, Code, write
from webhook.documents.text import InputError
from webhook.engine.basics.wording import listed
from webhook.policy.faults import Fault, PolicyError
from webhook.policy.load import Loaded

_HEAD = "# Made by `poolfit render gke`. Change the policy and render again, rather than edit this.\n\n"
_EFFECTS = {"NoSchedule": "NO_SCHEDULE", "PreferNoSchedule": "PREFER_NO_SCHEDULE", "NoExecute": "NO_EXECUTE"}
_NULL = Code("null")
_PROJECT = Code("var.project")
_ACCOUNT = Code("var.node_service_account")

# Each variable's type, default and description.
_VARIABLES: dict[str, tuple[str, str | bool | Code | None, str]] = {
    "project": ("string", None, "The ID of the Google Cloud project."),
    "location": ("string", None, "A region, or a zone for a zonal cluster."),
    "name": ("string", "poolfit", "The cluster's name."),
    "network": ("string", "default", "The VPC network."),
    "subnetwork": ("string", _NULL, "The subnetwork, where the network does not make its own."),
    "node_service_account": ("string", _NULL, "The nodes' service account. Default: that of Compute Engine."),
    "deletion_protection": ("bool", True, "Apply false before you destroy the cluster."),
}


def render_gke(loaded: Loaded, origin: str) -> Generated:
    gke = loaded.file.cloud.gke if loaded.file.cloud else None
    if gke is None:
        tier = next((tier.name for tier in loaded.policy.tiers.values() if tier.selects), "TIER")
        example = f"cloud: {{ gke: {{ pools: {{ {tier}: {{ machineType: e2-standard-4, maxNodes: 10 }} }} }} }}"
        raise InputError(
            f"{origin}: there is no cloud.gke to give the tiers' machine types; add one such as\n{example}"
        )
    faults: list[Fault] = []
    pools = plan_pools(loaded.policy, gke, faults)
    if faults:
        raise PolicyError([f"{origin}: {fault}" for fault in faults])
    notes = [
        f"tier {name} selects {listed(keys)}, which only GKE may set: check that the pool's nodes get it"
        for name in gke.pools
        if (keys := unchecked_labels(loaded.policy.tiers[name], pools))
    ]
    if loaded.policy.template:
        notes.append("Computed tier names get no pool: declare a tier for each one that should.")
    return Generated(_HEAD + write([*_preamble(pools), _cluster(), *map(_node_pool, pools)]), notes)


def _preamble(pools: list[GkePool]) -> list[Block]:
    google = {"source": "hashicorp/google", "version": "~> 7.0"}
    variables = [
        Block("variable", {"description": text, "type": Code(kind), "default": default}, labels=[name])
        for name, (kind, default, text) in _VARIABLES.items()
    ]
    apis = '"container.googleapis.com"'
    if any(pool.settings.image_streaming for pool in pools):
        apis += ', "containerfilesystem.googleapis.com"'
    services: dict[str, Code | bool] = {
        "for_each": Code(f"toset([{apis}])"),
        "project": _PROJECT,
        "service": Code("each.key"),
        "disable_on_destroy": False,
    }
    return [
        Block("terraform", blocks=[Block("required_providers", {"google": google})]),
        *variables,
        Block("resource", services, labels=["google_project_service", "this"]),
    ]


def _cluster() -> Block:
    return Block(
        "resource",
        {
            "project": _PROJECT,
            **{name: Code(f"var.{name}") for name in ("name", "location", "network", "subnetwork")},
            "deletion_protection": Code("var.deletion_protection"),
            # GKE creates every cluster with a default pool, and a change to that pool would replace the cluster.
            "remove_default_node_pool": True,
            "initial_node_count": 1,
            "depends_on": [Code("google_project_service.this")],
        },
        [
            Block("cluster_autoscaling", {"enabled": False, "autoscaling_profile": "OPTIMIZE_UTILIZATION"}),
            Block("release_channel", {"channel": "REGULAR"}),
            Block("ip_allocation_policy"),
            Block("workload_identity_config", {"workload_pool": Code('"${var.project}.svc.id.goog"')}),
        ],
        ["google_container_cluster", "this"],
    )


def _node_pool(pool: GkePool) -> Block:
    settings = pool.settings
    bounds: dict[str, int | str] = {
        "total_min_node_count": settings.min_nodes,
        "total_max_node_count": settings.max_nodes,
        "location_policy": "ANY" if settings.spot else "BALANCED",
    }
    return Block(
        "resource",
        {
            "project": _PROJECT,
            "name": pool.name,
            "location": Code("var.location"),
            "cluster": Code("google_container_cluster.this.name"),
            "node_locations": pool.zones or None,
            "initial_node_count": min(settings.min_nodes, 1),  # In each zone.
        },
        [
            Block("autoscaling", bounds),
            Block("management", {"auto_repair": True, "auto_upgrade": True}),
            _node_config(pool),
            # initial_node_count follows minNodes, and a change to it would replace the pool.
            Block("lifecycle", {"ignore_changes": [Code("initial_node_count")]}),
        ],
        ["google_container_node_pool", pool.name],
    )


def _node_config(pool: GkePool) -> Block:
    settings = pool.settings
    blocks = [Block("taint", {"key": t.key, "value": t.value, "effect": _EFFECTS[t.effect]}) for t in pool.taints]
    if settings.gpu_type:
        driver = Block("gpu_driver_installation_config", {"gpu_driver_version": "DEFAULT"})
        blocks.append(Block("guest_accelerator", {"type": settings.gpu_type, "count": pool.gpus}, [driver]))
    if pool.gvisor:
        blocks.append(Block("sandbox_config", {"type": "GVISOR"}))
    return Block(
        "node_config",
        {
            "machine_type": settings.machine_type,
            "image_type": "COS_CONTAINERD",
            "disk_type": settings.disk_type,
            "disk_size_gb": settings.disk_size_gb,
            "spot": settings.spot,
            "service_account": _ACCOUNT,
            "oauth_scopes": ["https://www.googleapis.com/auth/cloud-platform"],
            "labels": pool.labels or None,
        },
        [
            *blocks,
            Block("gcfs_config", {"enabled": settings.image_streaming}),
            Block("workload_metadata_config", {"mode": "GKE_METADATA"}),  # Keeps the node's credentials from pods.
        ],
    )
