// Package preempt finds the attempts that stand in a job's way: few and cheap ones, on real nodes, whole.
//
// Who may go, and at what cost, is the caller's to say in a Query. The same search serves an eviction, whose victims go now,
// and a hold, which waits for them to end. The caller:
//
//  1. Makes Allocations from a View, and gives Follow each later change, so that they are at the View of its place.Index.
//  2. Marks with SetPreemptible all that a Query with OnlyPreemptible may take.
//  3. Calls FindVictims, VictimsOn or FreeAt. They imagine victims gone inside one place.Trial, and leave the index as it was.
//
// # A search
//
// FindVictims first frees what the job's quotas lack. It then makes a shortlist of the nodes that evictions could help, and
// takes the cheapest step there again and again until the job fits. A step is the victims that make room for one more pod
// on one node. It spares each victim that turns out not to be needed. Last, it judges the draft: it works out what the
// placement really lacks, lets elastic victims come back in the room that is left, and looks for an order in which the victims
// may go. If that fails in a small fleet, it tries everything.
//
// # Work
//
// FindVictims spends from the request's Budget. Once it has spent half of what it found there, it hurries: it clears whole
// nodes, and looks less often whether the job fits. With the budget exhausted, it returns the best result so far, or nil.
//
// # Caches
//
// Allocations are the one cache. They hold each attempt that has room, by node and by leaf queue, and only Follow changes that.
// A node's record is also linked from its place.Node. That link holds until the record is empty, and only for the Allocations
// that made it. The order within a record depends on history, so nothing that a search finds or spends may depend on it.
package preempt
