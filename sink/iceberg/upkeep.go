package iceberg

import "time"

// lease says who does the upkeep.
type lease struct {
	Until time.Time `json:"until"`
}
