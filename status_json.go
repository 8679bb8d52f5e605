package logdirs

import (
	"encoding/json"

	"github.com/logdirs/logdirs/internal/errjson"
)

// In JSON each Err is its message, and ErrKind beside it says what the error wraps. The types
// named "fields" have the fields of the exported ones without their methods.
type (
	statusFields  Status
	dirFields     DirStatus
	replicaFields ReplicaStatus

	statusJSON struct {
		statusFields
		// Replicas has a plain type, which halves the time that a long list takes.
		Replicas                   []replicaJSON
		ControllerErr, Err         string       `json:",omitzero"`
		ControllerErrKind, ErrKind errjson.Kind `json:",omitzero"`
	}
	dirJSON struct {
		dirFields
		Err     string       `json:",omitzero"`
		ErrKind errjson.Kind `json:",omitzero"`
	}
	replicaJSON struct {
		replicaFields
		Err     string       `json:",omitzero"`
		ErrKind errjson.Kind `json:",omitzero"`
	}
)

// MarshalJSON writes each error as its message and its kind.
func (s Status) MarshalJSON() ([]byte, error) {
	out := statusJSON{statusFields: statusFields(s)}
	out.Err, out.ErrKind = errjson.Split(s.Err)
	out.ControllerErr, out.ControllerErrKind = errjson.Split(s.ControllerErr)
	if s.Replicas != nil {
		out.Replicas = make([]replicaJSON, len(s.Replicas))
	}
	for i, r := range s.Replicas {
		out.Replicas[i] = r.written()
	}
	return json.Marshal(out)
}

// UnmarshalJSON reads what [Status.MarshalJSON] wrote.
func (s *Status) UnmarshalJSON(data []byte) error {
	var in statusJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	*s = Status(in.statusFields)
	s.Err, s.ControllerErr = errjson.Join(in.Err, in.ErrKind), errjson.Join(in.ControllerErr, in.ControllerErrKind)
	if in.Replicas != nil {
		s.Replicas = make([]ReplicaStatus, len(in.Replicas))
	}
	for i, r := range in.Replicas {
		s.Replicas[i] = r.read()
	}
	return nil
}

// MarshalJSON writes the error as its message and its kind.
func (s DirStatus) MarshalJSON() ([]byte, error) {
	out := dirJSON{dirFields: dirFields(s)}
	out.Err, out.ErrKind = errjson.Split(s.Err)
	return json.Marshal(out)
}

// UnmarshalJSON reads what [DirStatus.MarshalJSON] wrote.
func (s *DirStatus) UnmarshalJSON(data []byte) error {
	var in dirJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	*s = DirStatus(in.dirFields)
	s.Err = errjson.Join(in.Err, in.ErrKind)
	return nil
}

// MarshalJSON writes the error as its message and its kind.
func (s ReplicaStatus) MarshalJSON() ([]byte, error) { return json.Marshal(s.written()) }

// UnmarshalJSON reads what [ReplicaStatus.MarshalJSON] wrote.
func (s *ReplicaStatus) UnmarshalJSON(data []byte) error {
	var in replicaJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	*s = in.read()
	return nil
}

func (s ReplicaStatus) written() replicaJSON {
	out := replicaJSON{replicaFields: replicaFields(s)}
	out.Err, out.ErrKind = errjson.Split(s.Err)
	return out
}

func (in replicaJSON) read() ReplicaStatus {
	s := ReplicaStatus(in.replicaFields)
	s.Err = errjson.Join(in.Err, in.ErrKind)
	return s
}
