// Package substrait takes the place, through go.mod, of the module that holds Substrait's function definitions.
//
// iceberg-go parses them all as it is initialised, which would add 150 ms to the start of every command.
// Only its own table scans need them, and Hotfoot reads lake files itself. Remove this once it loads them lazily.
package substrait

import "embed"

//go:embed extensions
var none embed.FS

// GetSubstraitExtensionsFS returns no definitions.
func GetSubstraitExtensionsFS() embed.FS { return none }
