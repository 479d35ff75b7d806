package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestQuorumIsMoreThanHalfOfAllVotes(t *testing.T) {
	const two = "nodes: [{name: a, votes: 1}, {name: b, votes: 1}]\n"
	for file, spare := range map[string]int{
		"nodes: [{name: a}, {name: b, state: down}]": 0,
		two: 0,
		two + "settings: {quorumDevice: {votes: 1}}":                         1,
		two + "settings: {quorumDevice: {votes: 1, down: true}}":             0,
		"nodes: [{name: a, votes: 1}, {name: b, votes: 1, state: down}]":     -1,
		"nodes: [{name: a, votes: 3, state: draining}, {name: b, votes: 2}]": 2,
	} {
		if got := mustParse(t, file).Quorum().Spare(); got != spare {
			t.Errorf("%s: %d votes to spare, want %d", file, got, spare)
		}
	}
}

func TestVotesAndPreferencesAreChecked(t *testing.T) {
	for file, want := range map[string]string{
		"nodes: [{name: a, votes: -1}]":                                                    "must not be negative",
		"nodes: [{name: a}]\nsettings: {quorumDevice: {votes: 1}}":                         "no node has `votes`",
		"nodes: [{name: a}]\nservices: [{name: s, preferredNodes: {b: 1}}]":                `unknown node "b"`,
		"nodes: [{name: a}]\nservices: [{name: s, replicas: all, preferredNodes: {a: 1}}]": "cannot prefer",
		"nodes: [{name: a}]\ncaveats: none":                                                "expected a list",
	} {
		if _, err := Parse("f", []byte(file)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", file, err, want)
		}
	}
}
