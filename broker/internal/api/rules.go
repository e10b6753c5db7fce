package api

import (
	"cmp"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A rule says who may make a call, and how that is treated.
type rule struct {
	// role is the least that it takes. Below admin, a write changes only what the caller owns, and a read is redacted.
	role  string
	class class
}

// A class says which limits a call is under, and whether it is audited.
type class int

const (
	// reads means that it answers from the state, and ends.
	reads class = iota
	// watches means that it lasts for as long as its caller likes.
	watches
	// audited means that it changes something, or hands out secrets.
	audited
	// connects means that it opens a session with a pod. It is audited then, and not at its end.
	connects
)

// A call that has no rule is refused.
var rules = map[string]rule{
	musterv1.Admin_GetJob_FullMethodName:           {federation.Viewer, reads},
	musterv1.Admin_ListJobs_FullMethodName:         {federation.Viewer, reads},
	musterv1.Admin_ListQueues_FullMethodName:       {federation.Viewer, reads},
	musterv1.Admin_ListClusters_FullMethodName:     {federation.Viewer, reads},
	musterv1.Admin_ListNodes_FullMethodName:        {federation.Viewer, reads},
	musterv1.Admin_ListReservations_FullMethodName: {federation.Viewer, reads},
	musterv1.Admin_ListUsage_FullMethodName:        {federation.Viewer, reads},
	musterv1.Admin_ListBrokers_FullMethodName:      {federation.Viewer, reads},
	musterv1.Admin_GetReport_FullMethodName:        {federation.Viewer, reads},
	musterv1.Admin_GetLimits_FullMethodName:        {federation.Viewer, reads},
	musterv1.Admin_Explain_FullMethodName:          {federation.Viewer, reads},
	musterv1.Admin_Watch_FullMethodName:            {federation.Viewer, watches},
	musterv1.Admin_WaitJobs_FullMethodName:         {federation.Viewer, watches},
	musterv1.Admin_Logs_FullMethodName:             {federation.Viewer, watches}, // of its own jobs
	musterv1.Admin_SignIn_FullMethodName:           {federation.Viewer, audited},

	musterv1.Admin_Plan_FullMethodName:          {federation.Submitter, reads},
	musterv1.Admin_Apply_FullMethodName:         {federation.Submitter, audited},
	musterv1.Admin_Delete_FullMethodName:        {federation.Submitter, audited},
	musterv1.Admin_CancelJobs_FullMethodName:    {federation.Submitter, audited},
	musterv1.Admin_UpdateJobs_FullMethodName:    {federation.Submitter, audited},
	musterv1.Admin_SuspendJobs_FullMethodName:   {federation.Submitter, audited},
	musterv1.Admin_UnsuspendJobs_FullMethodName: {federation.Submitter, audited},
	musterv1.Admin_RequeueJobs_FullMethodName:   {federation.Submitter, audited},
	musterv1.Admin_PutWorkdir_FullMethodName:    {federation.Submitter, watches}, // It is audited once, and not for each part.
	musterv1.Admin_Exec_FullMethodName:          {federation.Submitter, connects},
	musterv1.Admin_PortForward_FullMethodName:   {federation.Submitter, connects},

	musterv1.Admin_Cordon_FullMethodName:      {federation.Admin, audited},
	musterv1.Admin_Backup_FullMethodName:      {federation.Admin, audited},
	musterv1.Admin_Resume_FullMethodName:      {federation.Admin, audited},
	musterv1.Admin_CreateToken_FullMethodName: {federation.Admin, audited},
	musterv1.Admin_RevokeToken_FullMethodName: {federation.Admin, audited},
	musterv1.Admin_ListTokens_FullMethodName:  {federation.Admin, reads},
	musterv1.Admin_Join_FullMethodName:        {federation.Admin, audited},

	grpc_health_v1.Health_Check_FullMethodName:                                   {federation.Viewer, reads},
	grpc_health_v1.Health_List_FullMethodName:                                    {federation.Viewer, reads},
	grpc_health_v1.Health_Watch_FullMethodName:                                   {federation.Viewer, watches},
	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      {federation.Viewer, watches},
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: {federation.Viewer, watches},
}

// mayApply refuses a document that is not the caller's to apply.
func mayApply(caller auth.Caller, doc *musterv1.Document) error {
	if caller.IsAdmin() {
		return nil
	}
	queue := cmp.Or(doc.GetJob().GetQueue(), doc.GetReservation().GetQueue())
	if queue == "" {
		return cause.OnlyAdminApplies.Err(nil)
	}
	return mayUse(caller, queue)
}

func mayUse(caller auth.Caller, queue string) error {
	if !caller.IsAdmin() && !caller.MayUse(queue) {
		return cause.QueueNotAllowed.Err(cause.Args{"token": caller.GetName(), "queue": queue, "queues": caller.GetQueues()})
	}
	return nil
}
