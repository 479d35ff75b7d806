package cluster

import (
	"cmp"
	"time"
)

// LoopSettings pace a server. A nil pointer stands for the default; see [LoopSettings.Pace].
type LoopSettings struct {
	Mode Mode

	RefreshGap, PlacementInterval, RepairInterval, BalancingInterval *time.Duration
	NodeChangeWait, NodeTimeout                                      *time.Duration
	SearchTime, StepTimeout, Backoff                                 *time.Duration
	Smoothing, Rest, ThrottleWindow                                  *time.Duration

	MaxMoves, MaxPartitionMoves, MaxMovesInFlight *int
	MaxMoveShare                                  float64
}

// Mode says whether a server carries out what it plans.
type Mode uint8

// The modes of a server. With ModeUnset it acts on its own agents, and recommends for a platform.
const (
	ModeUnset Mode = iota
	Recommend
	Act
)

func (m Mode) String() string { return [...]string{"", "recommend", "act"}[m] }

// Pace is [LoopSettings] with the defaults applied.
type Pace struct {
	// RefreshGap and the intervals are the least times between two runs of a phase.
	RefreshGap, PlacementInterval, RepairInterval, BalancingInterval time.Duration
	// NodeChangeWait holds balancing back after a node joins or fails.
	NodeChangeWait time.Duration
	// NodeTimeout is how long an agent may be silent before its node is down.
	NodeTimeout time.Duration
	// SearchTime bounds one search, and StepTimeout one step.
	SearchTime, StepTimeout time.Duration
	// Backoff is the wait after a step fails. It doubles with each failure in a row.
	Backoff time.Duration
	// Smoothing is the time in which a smoothed load goes half way to a new level.
	Smoothing time.Duration
	// Rest is how long balancing leaves a partition alone after it has moved.
	Rest time.Duration
	// ThrottleWindow is the time over which balancing may make MaxMoves, or MaxMoveShare of all
	// replicas if that is set and less, and MaxPartitionMoves in one partition.
	ThrottleWindow              time.Duration
	MaxMoves, MaxPartitionMoves int
	MaxMoveShare                float64
	// MaxMovesInFlight bounds the running replicas on their way to or from one node.
	MaxMovesInFlight int
}

// Pace applies the defaults. Those that Service Fabric also has are its own.
func (s *LoopSettings) Pace() Pace {
	return Pace{
		RefreshGap:        firstSet(100*time.Millisecond, s.RefreshGap),
		PlacementInterval: firstSet(time.Second, s.PlacementInterval),
		RepairInterval:    firstSet(time.Second, s.RepairInterval),
		BalancingInterval: firstSet(5*time.Second, s.BalancingInterval),
		NodeChangeWait:    firstSet(2*time.Minute, s.NodeChangeWait),
		NodeTimeout:       firstSet(15*time.Second, s.NodeTimeout), // primaries outlast a change of leader
		SearchTime:        firstSet(5*time.Second, s.SearchTime),
		StepTimeout:       firstSet(time.Hour, s.StepTimeout), // enough to copy a large VM
		Backoff:           firstSet(5*time.Second, s.Backoff),
		Smoothing:         firstSet(30*time.Second, s.Smoothing),
		Rest:              firstSet(5*time.Minute, s.Rest),
		ThrottleWindow:    firstSet(10*time.Minute, s.ThrottleWindow),
		MaxMoves:          firstSet(1000, s.MaxMoves),
		MaxPartitionMoves: firstSet(50, s.MaxPartitionMoves),
		MaxMoveShare:      s.MaxMoveShare,
		MaxMovesInFlight:  firstSet(4, s.MaxMovesInFlight),
	}
}

// longestTime keeps sums and multiples of times far from overflowing.
const longestTime = 1000 * 24 * time.Hour

func checkLoop(s *LoopSettings) *fault {
	p := s.Pace()
	var none *fault
	if p.MaxMovesInFlight < 1 {
		none = faultf("must be at least 1")
	}
	return cmp.Or(
		checkEnum(s.Mode, Act).under("mode"),
		checkTime(p.RefreshGap, time.Millisecond, time.Minute).under("refreshGap"),
		checkTime(p.PlacementInterval, 0, longestTime).under("placementInterval"),
		checkTime(p.RepairInterval, 0, longestTime).under("repairInterval"),
		checkTime(p.BalancingInterval, 0, longestTime).under("balancingInterval"),
		checkTime(p.NodeChangeWait, 0, longestTime).under("nodeChangeWait"),
		checkTime(p.NodeTimeout, time.Second, time.Hour).under("nodeTimeout"),
		checkTime(p.SearchTime, 10*time.Millisecond, longestTime).under("searchTime"),
		checkTime(p.StepTimeout, time.Second, longestTime).under("stepTimeout"),
		checkTime(p.Backoff, time.Millisecond, time.Hour).under("backoff"),
		checkTime(p.Smoothing, 0, longestTime).under("smoothing"),
		checkTime(p.Rest, 0, longestTime).under("rest"),
		checkTime(p.ThrottleWindow, 0, longestTime).under("throttleWindow"),
		checkQuantity(float64(p.MaxMoves)).under("maxMoves"),
		checkShare(p.MaxMoveShare, 1).under("maxMoveShare"),
		checkQuantity(float64(p.MaxPartitionMoves)).under("maxPartitionMoves"),
		none.under("maxMovesInFlight"),
	)
}

func checkTime(d, least, most time.Duration) *fault {
	if d < least || d > most {
		return faultf("must be from %s to %s", intervalValue(least).Text, intervalValue(most).Text)
	}
	return nil
}

var loopCodec = record(
	key("mode", enum(Act), func(s *LoopSettings) *Mode { return &s.Mode }),
	key("refreshGap", interval, func(s *LoopSettings) **time.Duration { return &s.RefreshGap }),
	key("placementInterval", interval, func(s *LoopSettings) **time.Duration { return &s.PlacementInterval }),
	key("repairInterval", interval, func(s *LoopSettings) **time.Duration { return &s.RepairInterval }),
	key("balancingInterval", interval, func(s *LoopSettings) **time.Duration { return &s.BalancingInterval }),
	key("nodeChangeWait", interval, func(s *LoopSettings) **time.Duration { return &s.NodeChangeWait }),
	key("nodeTimeout", interval, func(s *LoopSettings) **time.Duration { return &s.NodeTimeout }),
	key("searchTime", interval, func(s *LoopSettings) **time.Duration { return &s.SearchTime }),
	key("stepTimeout", interval, func(s *LoopSettings) **time.Duration { return &s.StepTimeout }),
	key("backoff", interval, func(s *LoopSettings) **time.Duration { return &s.Backoff }),
	key("smoothing", interval, func(s *LoopSettings) **time.Duration { return &s.Smoothing }),
	key("rest", interval, func(s *LoopSettings) **time.Duration { return &s.Rest }),
	key("throttleWindow", interval, func(s *LoopSettings) **time.Duration { return &s.ThrottleWindow }),
	key("maxMoves", optional(wholeNumber), func(s *LoopSettings) **int { return &s.MaxMoves }),
	key("maxMoveShare", share, func(s *LoopSettings) *float64 { return &s.MaxMoveShare }),
	key("maxPartitionMoves", optional(wholeNumber), func(s *LoopSettings) **int { return &s.MaxPartitionMoves }),
	key("maxMovesInFlight", optional(wholeNumber), func(s *LoopSettings) **int { return &s.MaxMovesInFlight }),
)
