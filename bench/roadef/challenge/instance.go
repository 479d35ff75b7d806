// Package challenge states the ROADEF/EURO 2012 machine reassignment problem in the terms of
// Ballast's search. It holds a reader, the terms and a plain checker, and no search of its own.
package challenge

// Instance is a model with the assignment to start from.
type Instance struct {
	Resources []Resource
	Machines  []Machine
	Services  []Service
	Processes []Process
	Balances  []Balance
	// The weights of the three costs of moving.
	ProcessMoveWeight, ServiceMoveWeight, MachineMoveWeight int64
	// Initial gives each process's machine.
	Initial []int32
}

// Resource is something that processes need. A moved process holds a transient one on both machines.
type Resource struct {
	Transient bool
	// Weight is the cost of each unit used beyond a machine's safety capacity.
	Weight int64
}

// Machine runs processes.
type Machine struct {
	Neighbourhood, Location int32
	Capacity, Safety        []int64
	// Distance is the cost of moving a process from here to each machine.
	Distance []int32
}

// Service is a group of processes, no two of which share a machine.
type Service struct {
	// Spread is the least number of locations that it spans.
	Spread int32
	// Needs lists the services that must be in every neighbourhood that this one is in.
	Needs []int32
}

// Process is what gets assigned.
type Process struct {
	Service  int32
	Load     []int64
	MoveCost int64
}

// Balance asks that a machine have Target free units of one resource for each of another.
type Balance struct {
	First, Second  int32
	Target, Weight int64
}
