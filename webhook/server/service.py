"""What one worker holds (policy, cluster, certificate), and the answer that it gives a review."""

import logging
import threading
import time
from collections.abc import Callable

from webhook.admission.handle import answer
from webhook.admission.review import Review, parse_review
from webhook.cluster.api import Api
from webhook.cluster.certificates import CertificateManager
from webhook.cluster.live import LiveCluster
from webhook.cluster.replicas import WEBHOOK, Publisher, Replica
from webhook.engine.snapshot.snapshot import NO_CLUSTER, Snapshot
from webhook.runtime.jobs import Jobs
from webhook.runtime.log import Log
from webhook.runtime.reload import POLL_SECONDS, LivePolicy, keep_fresh
from webhook.server.decision_log import decision_line
from webhook.server.metrics import Metrics
from webhook.server.settings import Settings
from webhook.server.tls import Tls, TlsFiles

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, metrics: Metrics, decisions: Log) -> None:
        """Raises for all that is fatal at the start. Nothing here waits for the cluster."""
        self.metrics = metrics
        self.draining = False
        self.jobs = Jobs()
        self.policy = LivePolicy(settings.policy, metrics)
        self.tls = Tls(metrics) if settings.tls else None
        self._decisions = decisions
        self._cluster: LiveCluster | None = None
        self._publisher: Publisher | None = None
        self._was_ready = False
        self._stop = threading.Event()
        self._jobs: dict[str, Callable[[], None]] = {"policy": lambda: self.policy.run(self._stop)}

        if self.tls and settings.tls_files:
            files = TlsFiles(self.tls, *settings.tls_files)
            files.refresh()
            self._keep_certificate(files.refresh, POLL_SECONDS)
        if settings.use_cluster:
            api = Api(settings.kubeconfig)
            cluster = self._cluster = LiveCluster(api, settings.installation, lambda: self.policy.current)
            self._jobs["snapshot"] = lambda: cluster.run(self._stop, self.jobs.start)
            if self.tls:  # No API server calls a replica without TLS, such as one that someone runs to try a policy.
                publisher = self._publisher = Publisher(api, settings.installation, WEBHOOK)
                self._jobs["publishing"] = lambda: publisher.run(self._describe, self._stop)
            if (tls := self.tls) and settings.manage_certs:
                manager = CertificateManager(api, settings.installation, settings.lifetimes)

                def refresh() -> None:
                    pair = manager.reconcile()
                    tls.use(pair.certificate_pem, pair.key_pem)
                    manager.publish_to_policy_check()

                self._keep_certificate(refresh, settings.lifetimes.poll)

    def start(self) -> None:
        for name, job in self._jobs.items():
            self.jobs.start(name, job)

    def stop(self) -> None:
        self._stop.set()
        if self._publisher:
            self._publisher.withdraw()

    def _describe(self) -> Replica | None:
        if not (self._cluster and self._was_ready):
            return None
        detours, arrivals = self._cluster.seen
        return Replica(WEBHOOK, self.policy.current.digest, self.policy.error, detours=detours, arrivals=arrivals)

    def unready(self) -> str | None:
        """Why this worker should get no calls just now."""
        if self.draining:
            return "draining"
        if self.tls and not self.tls.loaded:
            return "waiting for a certificate"
        if self._cluster and not self._was_ready:
            if awaited := self._cluster.awaited():
                return f"waiting for the list of {awaited}"
            self._was_ready = True  # A replica that sees less still serves pods better than one out of service.
        return None

    def update_gauges(self) -> None:
        self.metrics.publish_counts()
        if self._cluster:
            self.metrics.set_watches(self._cluster.watches())

    def render_metrics(self) -> bytes:
        self.update_gauges()
        return self.metrics.render()

    async def respond(self, body: bytearray) -> bytes:
        started, policy = time.perf_counter(), self.policy.current
        review = parse_review(body)
        snapshot = await self._look(review)
        # Reserving a slot or a retry is a review's only side effect, so a dry run and audit mode do without it.
        if (
            self._cluster
            and (policy.has_splits or policy.has_retries)
            and not (review.dry_run or policy.audits(review.namespace))
        ):
            snapshot = self._cluster.reserving(snapshot)
        result = answer(review, snapshot.namespace(review.namespace), policy, snapshot)
        if result.error is not None:
            log.error("a pod was allowed unchanged because of this bug; please report it", exc_info=result.error)
        seconds = time.perf_counter() - started
        self.metrics.count(result.decision, seconds)
        self._decisions.put(decision_line(review, result.decision, policy, seconds))
        return result.body

    async def _look(self, review: Review) -> Snapshot:
        if self._cluster is None or not review.creates_pod:
            return NO_CLUSTER
        snapshot, namespace, claims = self._cluster.snapshot, review.namespace, []
        if review.pod and (storage := snapshot.storage) and (names := review.pod.spec.claim_names):
            claims = [key for name in names if storage.lacks(key := f"{namespace}/{name}")]
        is_cached = namespace in snapshot.namespaces
        if is_cached and not claims:
            return snapshot
        snapshot = await self._cluster.completed(namespace, claims)
        if not is_cached:
            self.metrics.lookups.labels("success" if snapshot.namespace(namespace).readable else "failure").inc()
        if claims and snapshot.storage:
            self.metrics.claim_lookups.labels(
                "failure" if any(map(snapshot.storage.lacks, claims)) else "success"
            ).inc()
        return snapshot

    def _keep_certificate(self, refresh: Callable[[], None], seconds: float) -> None:
        ok = self.metrics.certificate_ok
        self._jobs["certificate"] = lambda: keep_fresh("certificate", refresh, ok, seconds, self._stop)
