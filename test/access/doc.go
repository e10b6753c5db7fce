// Package access tests how users get their code into pods, and themselves: workdirs, exec, interactive jobs and port forwards.
package access
