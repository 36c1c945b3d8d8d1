"""Amazon EMR, where mrjob alone would boot a cluster for each step. Here a command has one, and ends it."""

import shlex
import sys
import uuid
from collections.abc import Sequence
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from fewlabel import packing
from fewlabel.errors import InputError
from fewlabel_mr.runners import ClusterSteps

_ENVIRONMENT = "/opt/fewlabel"
_HADOOP_VERSION = "3"
_TAGS = "mapreduce.job.tags"
_ACTIVE = ["STARTING", "BOOTSTRAPPING", "RUNNING", "WAITING"]
_DEFAULTS = {
    "image_version": "7.13.0",
    "applications": ["Hadoop"],
    "max_mins_idle": 20,
    "check_cluster_every": 5,
    "cloud_fs_sync_secs": 0,
}


class EMRSteps(ClusterSteps):
    def __init__(self, alias: str, arguments: Sequence[str]) -> None:
        super().__init__(alias, [*arguments, "--no-pool-clusters"])
        self.defaults |= _DEFAULTS
        self._logs, self._tag = "", f"fewlabel-{uuid.uuid4().hex}"

    def where_logs_are(self) -> str:
        return f"Within minutes EMR puts the logs under {self._logs}" if self._logs else ""

    def _runner(self, *arguments: str) -> Any:
        runner = super()._runner(*arguments)
        runner.get_hadoop_version = lambda: _HADOOP_VERSION  # mrjob would ask EMR at every step
        settings = runner._opts["jobconf"]
        settings[_TAGS] = ",".join(filter(None, [settings.get(_TAGS), self._tag]))
        return runner

    def _prepare(self) -> None:
        try:
            holder = self._holder()
            options = holder._opts
            self.defaults["cloud_tmp_dir"] = options["cloud_tmp_dir"]
            cluster = options["cluster_id"]
            if not cluster and not self._has_python(holder):
                self.defaults |= {"bootstrap": _installing(), "python_bin": f"{_ENVIRONMENT}/bin/python"}
            self._ship(holder)
            cluster = cluster or self._start_cluster(options["max_mins_idle"])
            logs = holder.make_emr_client().describe_cluster(ClusterId=cluster)["Cluster"].get("LogUri")
        except (BotoCoreError, ClientError) as error:
            raise InputError(
                f"AWS refused: {error}. Check the credentials, and mrjob.conf's region and roles."
            ) from None
        self._logs = logs and f"{logs.replace('s3n://', 's3://').rstrip('/')}/{cluster}/"
        self._arguments += ["--cluster-id", cluster]

    def _start_cluster(self, idle_minutes: float) -> str:
        # EMR's own timeout ends the cluster even if the launcher is killed, or its machine is lost.
        self.defaults["extra_cluster_params"] = {
            "AutoTerminationPolicy": {"IdleTimeout": int(max(idle_minutes, 1) * 60)}
        }
        starter = self._holder()
        self._held.callback(_end_cluster, starter)
        cluster: str = starter.make_persistent_cluster()
        print(
            f"Started the EMR cluster {cluster}. It takes minutes to boot, and ends with this command.", file=sys.stderr
        )
        return cluster

    def _stop(self, runner: Any) -> None:
        """To cancel a step ends its `hadoop` client and not its YARN job, so one more step kills that."""
        if "extra_cluster_params" in self.defaults:  # the whole cluster is about to end
            return
        client, cluster = runner.make_emr_client(), runner.get_cluster_id()
        killing = {"Jar": "command-runner.jar", "Args": ["bash", "-c", killing_script(self._tag)]}
        try:
            # mrjob does not know a step's id if it was stopped as it added the step.
            pages = client.get_paginator("list_steps").paginate(ClusterId=cluster, StepStates=["PENDING", "RUNNING"])
            steps = [step["Id"] for step in pages.search("Steps") if step["Name"].startswith(runner.get_job_key())]
            if steps:
                client.cancel_steps(ClusterId=cluster, StepIds=steps, StepCancellationOption="TERMINATE_PROCESS")
                step = {"Name": "fewlabel: kill the job", "ActionOnFailure": "CONTINUE", "HadoopJarStep": killing}
                client.add_job_flow_steps(JobFlowId=cluster, Steps=[step])
        except (BotoCoreError, ClientError) as error:
            print(f"fewlabel: the YARN job with the tag {self._tag} may still be running: {error}", file=sys.stderr)


def killing_script(tag: str) -> str:
    listing = f"yarn application -list -appStates NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING -appTags {tag}"
    return f"{listing} | grep -o '^ *application_[0-9_]*' | xargs -r yarn application -kill"


def _installing() -> list[str]:
    """The launcher's versions, built for the nodes: the launcher is often a laptop of another kind."""
    return [
        f"sudo dnf install -y {packing.PYTHON}",
        f"sudo {packing.PYTHON} -m venv {_ENVIRONMENT}",
        shlex.join(["sudo", f"{_ENVIRONMENT}/bin/pip", "install", *packing.pinned_requirements("hadoop")]),
    ]


def _end_cluster(starter: Any) -> None:
    client, name = starter.make_emr_client(), starter.get_job_key()
    try:
        clusters = [starter.get_cluster_id()]
        if not clusters[0]:  # mrjob forgets a new cluster if it is stopped before it has tagged it
            listed = client.list_clusters(ClusterStates=_ACTIVE)["Clusters"]
            clusters = [cluster["Id"] for cluster in listed if cluster["Name"] == name]
        if clusters:
            client.terminate_job_flows(JobFlowIds=clusters)
    except (BotoCoreError, ClientError) as error:
        print(f"fewlabel: the EMR cluster {name} may run until its idle timeout: {error}", file=sys.stderr)
