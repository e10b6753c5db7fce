// Package place finds nodes for a job's pods: in the fewest clusters, spread or packed as asked, and at the least cost.
//
// An Index holds the room on every node and under every queue's limits. In each round, its caller:
//
//  1. Calls Sync with the round's View. That takes back all that the last round did to the index.
//  2. Calls Nominate for room that is kept for a waiting job, and ExpectDemand for what is wanted of each GPU model.
//  3. Calls FitSingle or Search to find a placement, and Charge if the job is to start there. A Search is good only until
//     the index next changes, but for what it says of why the job did not fit. Its CanFit is for a caller that needs no
//     placement.
//  4. Calls Begin before any Charge or Release that is only imagined, and rolls that Trial back afterwards.
//
// Whether pods fit a node is always decided by resource.Room.
//
// # A search
//
// Index.Search makes a measurement of each cluster: for each pod set, its choices, which are the nodes that have room, each
// with a cost. The job's quotas cut a measurement down to an offer. Fit then picks some offers, and makes a packing of the
// pod sets on their choices. It picks one offer if it can, and else has package gang find the fewest. For a job that spreads,
// it picks a cover: the clusters that have the most domains.
//
// A set that names several GPU models is searched for on one after another. One that takes any is first placed whatever the models, and
// then on the least wanted model that holds it as compactly, if there is one.
//
// # Work
//
// A search spends from its Request's Budget, and gives up when that is exhausted. It first asks what is cheap and necessary:
// whether the clusters have enough for each pod set, for the sets that compete, and of each resource. Only then does it pack
// pods on nodes. Exact packing is out of reach, so it tries a bounded number of subsets of clusters and orders of pod sets.
//
// # Caches
//
// What a search finds, and what it spends, depend only on the room that the index holds, and never on what is cached. So a
// new Index answers as a warm one does. All caches start again when the View does not follow the last, or lists other
// resources. Beyond that:
//
//   - A cluster's nodes are indexed by the cluster's name, and anew when its record's Version changes.
//   - A node's load is read anew by Sync if the journal names the node, or a job there took or gave back room.
//   - The order of a pool is mended when it is next read, for the nodes whose load has changed.
//   - A measurement, and a single pod's cheapest node, are kept by shape and cluster. They hold until the cluster's count of
//     changes moves, which any load or nomination there does. One that met a nomination, or whose request sees other room than
//     the shape's other jobs do, is not used again. All are dropped when the list of clusters changes, at
//     bound.CachedOffers shapes, or at maxKeptChoices. A search pays for a cached measurement as if it had made it.
//   - A cluster's nodes are listed by a label's value once a selector names the label's key. The lists last as long as the
//     cluster's index.
//   - A layout is kept by cluster, shape and pod set. It ignores the load, so it lasts as long as the cluster's index, or
//     until the cluster's layouts have grown to maxLayoutSize.
//   - The shapes that have one model for a set are kept until there are bound.CachedOffers of them. They depend on nothing else.
//   - The names of the queues that have limits are kept until View.QueueEdits moves. Quotas last for one round.
package place
