"""The client of Muster, a federation broker for batch and AI jobs.

    job = muster.Client().submit(["python", "train.py"], gpus=1, workdir=".")
    print(job.wait(), job.logs())
"""

from ._client import Client
from ._errors import Error
from ._job import Job
from ._report import Report, ReportItem

__all__ = ["Client", "Error", "Job", "Report", "ReportItem"]
