"""Submits jobs, applies documents and asks for reports."""

from __future__ import annotations

import os
import secrets
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta

from ._brokers import Brokers, Json
from ._config import load_config
from ._errors import Error
from ._job import Job, find_job
from ._report import Report, Time, get_report
from ._upload import send_workdirs
from ._values import plain


class Client:
    """The API of one federation. It finds its config as the CLI does, unless it is given a client.yaml."""

    def __init__(self, config: str | os.PathLike[str] | None = None) -> None:
        self._brokers = Brokers(load_config(config))

    def job(self, name_or_id: str) -> Job:
        """Finds your own job by its name, or any job by its id. JOB:INDEX is one task of an array."""
        return find_job(self._brokers, name_or_id)

    def submit(
        self,
        command: Sequence[object],
        *,
        name: str | None = None,
        queue: str | None = None,
        pods: int = 1,
        min: int | None = None,
        image: str | None = None,
        max_clusters: int = 1,
        cluster: str | None = None,
        cpu: float | str | None = None,
        memory: int | str | None = None,
        gpus: int | str | None = None,
        gpu_model: str | Iterable[str] | None = None,
        time: str | timedelta | None = None,
        priority: int = 0,
        retries: int = 0,
        labels: Mapping[str, object] | None = None,
        label: Mapping[str, object] | None = None,
        env: Mapping[str, object] | None = None,
        array: int | None = None,
        matrix: Mapping[str, Iterable[object]] | None = None,
        parallel: int | None = None,
        fail_after: int | None = None,
        after: Job | str | Iterable[Job | str] | None = None,
        workdir: str | os.PathLike[str] | None = None,
        chdir: str | os.PathLike[str] | None = None,
    ) -> Job:
        """Submits a command as a job, and does not wait for it. The keywords are the flags of `muster run`."""
        if isinstance(command, (str, bytes)):
            raise _invalid('command is one string; give a list, as in ["python", "train.py"]')
        if workdir == "":
            raise _invalid("workdir is empty; name a folder")
        _check_types((str, timedelta), 'text with a unit, as in "60s" or "90m", or a timedelta', time=time)
        _check_types(str, "text", name=name, queue=queue, image=image, cluster=cluster)
        _check_types((str, os.PathLike), "a path", workdir=workdir, chdir=chdir)
        _check_types(
            int, "a whole number", pods=pods, min=min, max_clusters=max_clusters, priority=priority, retries=retries,
            array=array, parallel=parallel, fail_after=fail_after,
        )
        pod_set = {
            "command": [str(word) for word in command],
            "count": pods,
            "minCount": min,
            "image": image,
            "resources": _as_text({"cpu": cpu, "memory": memory, "nvidia.com/gpu": gpus}) or {"cpu": "1"},
            "gpuModels": _models(gpu_model, gpus),
            "env": _variables(env or {}),
            "chdir": chdir,
        }
        job = {
            # The job is named here, so that it can be found even if no answer comes.
            "name": name or "job-" + secrets.token_hex(6),
            "queue": queue,
            "podSets": [pod_set],
            "maxClusters": max_clusters,
            "cluster": cluster,
            "timeLimit": time,
            "priority": priority,
            "retries": retries,
            "labels": _as_text({**(label or {}), **(labels or {})}),
            "array": _array(array, matrix, parallel, fail_after),
            "after": _dependencies(after),
            "workdir": workdir,
        }
        return self._create(plain(job))

    def apply(self, documents: Iterable[Mapping[str, object]], rerun: bool = False) -> list[Json]:
        """Applies documents as `muster apply` does a file. Returns the "change", "name" and job's "id" of each."""
        copies = plain([documents] if isinstance(documents, Mapping) else documents)
        copies = [document for document in copies if document is not None]
        if not all(isinstance(document, dict) and "kind" in document for document in copies):
            raise _invalid('each document must be a dict with a "kind": Job, Queue, Cluster or Reservation')
        send_workdirs(self._brokers, copies)
        response = self._brokers.post("/apply?rerun=true" if rerun else "/apply", copies, "application/yaml")
        return list(response["applied"])

    def report(
        self,
        *,
        since: Time | None = None,
        until: Time | None = None,
        by: str | Iterable[str] = "queue",
        queue: str | None = None,
        owner: str | None = None,
    ) -> Report:
        """Returns resource-hours, by default of the last 30 days. The keywords are the flags of `muster report`."""
        _check_types(str, "text", queue=queue, owner=owner)
        _check_types(Iterable, 'text, as in "queue,owner", or a list', by=by)
        return get_report(self._brokers, since, until, by, queue, owner)

    def _create(self, job: Json) -> Job:
        name = job["name"]
        message = f'you have a job "{name}" already; choose another name, or remove it with `muster delete job {name}`'
        taken = Error(message, "NameTaken", {"job": name})
        send_workdirs(self._brokers, [job])
        try:
            applied = self._brokers.post("/apply", {"documents": [{"job": job}]})["applied"][0]
        except Error as error:
            if error.code in ("JobDiffers", "FinishedJobDiffers"):
                raise taken from None
            if error.in_doubt:
                error.args = (f'job "{name}": {error}',)
                error.arguments["job"] = name
            raise
        if applied["change"] != "Created":
            raise taken
        if applied["warning"]:
            warnings.warn(f'job "{name}": {applied["warning"]}', stacklevel=3)
        return Job(self._brokers, applied["id"], name)


def _invalid(message: str) -> Error:
    return Error(message, "InvalidField")


def _check_types(kinds: type | tuple[type, ...], advice: str, **keywords: object) -> None:
    for keyword, value in keywords.items():
        if value is not None and (isinstance(value, bool) or not isinstance(value, kinds)):
            raise _invalid(f"{keyword} is {value!r}; give {advice}")


def _as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items() if value is not None}


def _models(models: str | Iterable[str] | None, gpus: int | str | None) -> list[str] | None:
    if models is None:
        return None
    _check_types(Iterable, 'text, as in "h100,a100", or a list', gpu_model=models)
    if isinstance(models, (bytes, set, frozenset)):  # A set would give them in another order in each run.
        raise _invalid(f"gpu_model is {models!r}; give text or a list, since the models are tried in order")
    names = [str(name).strip() for name in (models.split(",") if isinstance(models, str) else models)]
    if not any(names):  # A list that is empty by mistake must not let the job take any model.
        raise _invalid("gpu_model is empty; name a model")
    if not gpus:
        raise _invalid("gpu_model is for pods with GPUs; give gpus too")
    return names


def _variables(env: Mapping[str, object]) -> dict[str, str]:
    for name, value in env.items():
        if value is None and name not in os.environ:
            raise _invalid(f"env: there is no variable {name} here; export it, or give it a value")
    return {name: os.environ[name] if value is None else str(value) for name, value in env.items()}


def _array(
    count: int | None, matrix: Mapping[str, Iterable[object]] | None, parallel: int | None, fail_after: int | None
) -> Json | None:
    if count is None and matrix is None:
        if parallel is not None or fail_after is not None:
            raise _invalid("parallel and fail_after are for the tasks of an array; give array or matrix too")
        return None
    rows = {}
    for name, values in (matrix or {}).items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise _invalid(f"matrix: {name} is one value; give a list")
        rows[name] = [str(value) for value in values]
    return {"count": count, "matrix": rows, "parallel": parallel, "failAfter": fail_after}


def _dependencies(after: Job | str | Iterable[Job | str] | None) -> list[str] | None:
    if after is None:
        return None
    jobs = [after] if isinstance(after, (Job, str)) else list(after)
    if not jobs:  # A list that is empty by mistake must not start the job at once.
        raise _invalid("after is empty; name a job")
    return [job.id if isinstance(job, Job) else job for job in jobs]
