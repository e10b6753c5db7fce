# Where the JSON API has each call of muster.v1.Admin.
type: google.api.Service
config_version: 3
http:
  rules:
    - {selector: muster.v1.Admin.Apply, post: /v1/apply, body: "*"}
    - {selector: muster.v1.Admin.Plan, post: /v1/plan, body: "*"}
    - selector: muster.v1.Admin.Delete
      delete: "/v1/jobs/{job}"
      additional_bindings:
        - delete: "/v1/queues/{queue}"
        - delete: "/v1/clusters/{cluster}"
        - delete: "/v1/reservations/{reservation}"
        - delete: "/v1/brokers/{broker}"
    - {selector: muster.v1.Admin.GetJob, get: "/v1/jobs/{job}"}
    - {selector: muster.v1.Admin.ListJobs, get: /v1/jobs}
    - {selector: muster.v1.Admin.ListQueues, get: /v1/queues}
    - {selector: muster.v1.Admin.ListClusters, get: /v1/clusters}
    - {selector: muster.v1.Admin.ListNodes, get: /v1/nodes}
    - {selector: muster.v1.Admin.ListReservations, get: /v1/reservations}
    - {selector: muster.v1.Admin.ListUsage, get: /v1/usage}
    - {selector: muster.v1.Admin.ListBrokers, get: /v1/brokers}
    - {selector: muster.v1.Admin.GetReport, get: /v1/report}
    - {selector: muster.v1.Admin.Watch, get: /v1/watch}
    - {selector: muster.v1.Admin.Explain, get: "/v1/jobs/{job}/explanation"}
    - {selector: muster.v1.Admin.CancelJobs, post: /v1/cancel, body: "*"}
    - {selector: muster.v1.Admin.UpdateJobs, post: /v1/update, body: "*"}
    - {selector: muster.v1.Admin.SuspendJobs, post: /v1/suspend, body: "*"}
    - {selector: muster.v1.Admin.UnsuspendJobs, post: /v1/unsuspend, body: "*"}
    - {selector: muster.v1.Admin.RequeueJobs, post: /v1/requeue, body: "*"}
    - {selector: muster.v1.Admin.WaitJobs, post: /v1/wait, body: "*"}
    - {selector: muster.v1.Admin.Logs, get: "/v1/jobs/{job}/logs"}
    - {selector: muster.v1.Admin.PutWorkdir, post: /v1/workdirs, body: "*"}
    - {selector: muster.v1.Admin.GetLimits, get: /v1/limits}
    - {selector: muster.v1.Admin.Cordon, post: /v1/cordon, body: "*"}
    - {selector: muster.v1.Admin.Backup, get: /v1/backup}
    - {selector: muster.v1.Admin.Resume, post: /v1/resume, body: "*"}
    - {selector: muster.v1.Admin.CreateToken, post: /v1/tokens, body: "*"}
    - {selector: muster.v1.Admin.RevokeToken, delete: "/v1/tokens/{name}"}
    - {selector: muster.v1.Admin.ListTokens, get: /v1/tokens}
    - {selector: muster.v1.Admin.SignIn, post: /v1/signin, body: "*"}
    - {selector: muster.v1.Admin.Join, post: "/v1/clusters/{cluster}/join", body: "*"}
