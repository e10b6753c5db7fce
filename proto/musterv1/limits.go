package musterv1

// The limits that no setting changes. A later version may raise them.
const (
	// MaxRequestBytes bounds a file, and a request to Apply.
	MaxRequestBytes = 512 << 20
	// MaxDocumentBytes bounds one document, as protobuf.
	MaxDocumentBytes = 128 << 10
	// MaxLabels bounds each map of labels, and each selector.
	MaxLabels = 64
	// MaxPodSets and MaxPods are for one job.
	MaxPodSets = 32
	MaxPods    = 100_000
	// MaxTasks is for one array.
	MaxTasks = 10_000_000
	// MaxDependencies is for one job.
	MaxDependencies = 1_000
	// MaxWorkdirFiles bounds the files, folders and links of one workdir.
	MaxWorkdirFiles = 100_000
	// MaxWorkdirPart bounds the data of one PutWorkdirRequest.
	MaxWorkdirPart = 2 << 20
	// MaxSessionInput bounds the input of one SessionRequest, and MaxSessionRequests those that the brokers have yet to take.
	MaxSessionInput    = 64 << 10
	MaxSessionRequests = 16
	// MaxReportItems bounds one Report.
	MaxReportItems = 200_000
	// MaxFaults is how many faults one refusal names.
	MaxFaults = 20
	// MaxQueueLevels is how deep the tree of queues may be.
	MaxQueueLevels = 16
	// MaxOutputBytes is the most of a pod's output that is kept. At least the last half of that is.
	MaxOutputBytes = 16 << 20
)
