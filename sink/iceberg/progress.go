package iceberg

import "encoding/json"

// Progress is what a sink's cursor remembers of its lake. It is not needed to deliver each row once. It tells a lake
// that is behind the cursor because rows were given up from one that has been lost, replaced or restored.
type Progress struct {
	Identity           // of the table; zero until the sink has first seen it
	SkippedFrom *int64 `json:"skipped_from,omitempty"` // where rows were given up that the lake has yet to be told of
	Accepted    bool   `json:"accepted,omitempty"`     // an operator has said to go on with whatever the lake now is
	Reached     int64  `json:"reached"`                // the lake's position for the log is at least this, if there is an Identity
	// Unchecked, if set, is where the log ended when it was opened, and the lake has yet to be compared with that.
	// Any later position that the lake has was that of another row.
	Unchecked *int64 `json:"unchecked,omitempty"`
}

// ReadProgress returns the Progress in the state of an Iceberg sink's cursor.
func ReadProgress(cursorState []byte) Progress {
	var state struct {
		Lake Progress `json:"lake"`
	}
	_ = json.Unmarshal(cursorState, &state) // a new cursor has no state
	return state.Lake
}
