// Package simulation runs the production state, Planner, protocol and loops on a virtual clock and network. A seed chooses
// the fleet, the work and the faults, and package check watches every step.
//
// A seed has three phases. In the storm, faults strike while users and operators keep asking for things. Then all is mended.
// In the calm that follows, guarantees and bookings must be honoured in time, and every job must finish.
//
// Raft, NATS and the pods' hosts are models that do the worst that the real ones may. The other suites test those.
package simulation
