// Package load keeps a real federation busy while a test does it harm, and then judges the history by Muster's promises.
//
// A test calls [Start], causes its faults, mends them, and calls [Load.Judge]. It calls [Load.HostWasKilled] after any
// fault that kills the pods' supervisors along with their agent. The federation may run in containers or as plain
// processes, of any version. It needs more than 4 CPUs, in at most three clusters whose pods find the program witness
// and can append to one file.
//
// The judgement has three sources, which do not depend on each other:
//
//   - The answers to concurrent reads and writes, which must be linearizable.
//   - The jobs, queues and nodes, which are listed all through the run and shown to the checker of internal/check.
//   - The pods' own records, which show what ran at once, and what ran to its end.
//
// While a Load runs, only its own jobs may hold room, since it adds up what the nodes are charged. A test adds jobs of
// its own with [Load.Submit]. The nodes must keep their sizes, and no job may be deleted or pruned.
package load
