// Package errcode holds the Kafka protocol error codes that brokers and
// controllers exchange about directories and replicas.
//
// A [Code] is an error. Functions wrap it with the details, so test for one
// with errors.Is, or get the number for the wire with [Of].
package errcode

import (
	"context"
	"strconv"

	"github.com/pkg/errors"
)

// Code is a Kafka error code, with its number on the wire.
type Code int16

// The codes carry Kafka's names and numbers. None means success and is never
// returned as an error.
const (
	UnknownServerError          Code = -1
	None                        Code = 0
	OffsetOutOfRange            Code = 1
	CorruptMessage              Code = 2
	UnknownTopicOrPartition     Code = 3
	LeaderNotAvailable          Code = 5
	NotLeaderOrFollower         Code = 6
	RequestTimedOut             Code = 7
	ReplicaNotAvailable         Code = 9
	MessageTooLarge             Code = 10
	InvalidTopic                Code = 17
	NotEnoughReplicas           Code = 19
	InvalidRequiredAcks         Code = 21
	ClusterAuthorizationFailed  Code = 31
	UnsupportedVersion          Code = 35
	TopicAlreadyExists          Code = 36
	InvalidPartitions           Code = 37
	InvalidReplicationFactor    Code = 38
	InvalidReplicaAssignment    Code = 39
	InvalidConfig               Code = 40
	NotController               Code = 41
	InvalidRequest              Code = 42
	UnsupportedForMessageFormat Code = 43
	PolicyViolation             Code = 44
	KafkaStorageError           Code = 56
	LogDirNotFound              Code = 57
	SASLAuthenticationFailed    Code = 58
	ReassignmentInProgress      Code = 60
	FetchSessionIDNotFound      Code = 70
	FencedLeaderEpoch           Code = 74
	UnknownLeaderEpoch          Code = 75
	StaleBrokerEpoch            Code = 77
	OffsetNotAvailable          Code = 78
	PreferredLeaderNotAvailable Code = 80
	EligibleLeadersNotAvailable Code = 83
	ElectionNotNeeded           Code = 84
	NoReassignmentInProgress    Code = 85
	InvalidRecord               Code = 87
	InvalidUpdateVersion        Code = 95
	UnknownTopicID              Code = 100
	DuplicateBrokerRegistration Code = 101
	BrokerIDNotRegistered       Code = 102
	InconsistentTopicID         Code = 103
	InconsistentClusterID       Code = 104
	IneligibleReplica           Code = 107
	NewLeaderElected            Code = 108
	InvalidRegistration         Code = 119
)

// HistoryMismatch is this library's own, and far from Kafka's numbers. It means that a
// controller lacks part of the history that some broker has acted on.
const HistoryMismatch Code = 10001

var names = map[Code]string{
	HistoryMismatch:             "HISTORY_MISMATCH",
	UnknownServerError:          "UNKNOWN_SERVER_ERROR",
	None:                        "NONE",
	OffsetOutOfRange:            "OFFSET_OUT_OF_RANGE",
	CorruptMessage:              "CORRUPT_MESSAGE",
	UnknownTopicOrPartition:     "UNKNOWN_TOPIC_OR_PARTITION",
	LeaderNotAvailable:          "LEADER_NOT_AVAILABLE",
	NotLeaderOrFollower:         "NOT_LEADER_OR_FOLLOWER",
	RequestTimedOut:             "REQUEST_TIMED_OUT",
	ReplicaNotAvailable:         "REPLICA_NOT_AVAILABLE",
	MessageTooLarge:             "MESSAGE_TOO_LARGE",
	InvalidTopic:                "INVALID_TOPIC_EXCEPTION",
	NotEnoughReplicas:           "NOT_ENOUGH_REPLICAS",
	InvalidRequiredAcks:         "INVALID_REQUIRED_ACKS",
	ClusterAuthorizationFailed:  "CLUSTER_AUTHORIZATION_FAILED",
	UnsupportedVersion:          "UNSUPPORTED_VERSION",
	TopicAlreadyExists:          "TOPIC_ALREADY_EXISTS",
	InvalidPartitions:           "INVALID_PARTITIONS",
	InvalidReplicationFactor:    "INVALID_REPLICATION_FACTOR",
	InvalidReplicaAssignment:    "INVALID_REPLICA_ASSIGNMENT",
	InvalidConfig:               "INVALID_CONFIG",
	NotController:               "NOT_CONTROLLER",
	InvalidRequest:              "INVALID_REQUEST",
	UnsupportedForMessageFormat: "UNSUPPORTED_FOR_MESSAGE_FORMAT",
	PolicyViolation:             "POLICY_VIOLATION",
	KafkaStorageError:           "KAFKA_STORAGE_ERROR",
	LogDirNotFound:              "LOG_DIR_NOT_FOUND",
	SASLAuthenticationFailed:    "SASL_AUTHENTICATION_FAILED",
	ReassignmentInProgress:      "REASSIGNMENT_IN_PROGRESS",
	FetchSessionIDNotFound:      "FETCH_SESSION_ID_NOT_FOUND",
	FencedLeaderEpoch:           "FENCED_LEADER_EPOCH",
	UnknownLeaderEpoch:          "UNKNOWN_LEADER_EPOCH",
	StaleBrokerEpoch:            "STALE_BROKER_EPOCH",
	OffsetNotAvailable:          "OFFSET_NOT_AVAILABLE",
	PreferredLeaderNotAvailable: "PREFERRED_LEADER_NOT_AVAILABLE",
	EligibleLeadersNotAvailable: "ELIGIBLE_LEADERS_NOT_AVAILABLE",
	ElectionNotNeeded:           "ELECTION_NOT_NEEDED",
	NoReassignmentInProgress:    "NO_REASSIGNMENT_IN_PROGRESS",
	InvalidRecord:               "INVALID_RECORD",
	InvalidUpdateVersion:        "INVALID_UPDATE_VERSION",
	UnknownTopicID:              "UNKNOWN_TOPIC_ID",
	DuplicateBrokerRegistration: "DUPLICATE_BROKER_REGISTRATION",
	BrokerIDNotRegistered:       "BROKER_ID_NOT_REGISTERED",
	InconsistentTopicID:         "INCONSISTENT_TOPIC_ID",
	InconsistentClusterID:       "INCONSISTENT_CLUSTER_ID",
	IneligibleReplica:           "INELIGIBLE_REPLICA",
	NewLeaderElected:            "NEW_LEADER_ELECTED",
	InvalidRegistration:         "INVALID_REGISTRATION",
}

// Error returns Kafka's name for the code, such as STALE_BROKER_EPOCH.
func (c Code) Error() string {
	if name, ok := names[c]; ok {
		return name
	}
	return "Kafka error " + strconv.Itoa(int(c))
}

// Err returns nil for [None] and c otherwise.
func (c Code) Err() error {
	if c == None {
		return nil
	}
	return c
}

// Permanent reports whether the code is a controller's refusal of the broker
// itself, for its cluster ID, its history, its version or its credentials. No retry cures that.
func (c Code) Permanent() bool {
	switch c {
	case HistoryMismatch, InconsistentClusterID, InvalidRegistration, UnsupportedVersion, ClusterAuthorizationFailed, SASLAuthenticationFailed:
		return true
	default:
		return false
	}
}

// Of returns the code that err wraps. It is [None] for nil, [RequestTimedOut]
// for an expired context and [UnknownServerError] for any other error. For the errors
// of a node or its disks, use logdirs.ErrorCode.
func Of(err error) Code {
	if err == nil {
		return None
	}
	var code Code
	switch {
	case errors.As(err, &code):
		return code
	case errors.Is(err, context.DeadlineExceeded):
		return RequestTimedOut
	}
	return UnknownServerError
}
