package sandboxtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
)

func raceDetectorOn() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// logRaces makes every child process write its race reports to WorkDir/race.<pid>.
// An exit code would not do: the sandbox kills programs and restarts them.
func logRaces() error {
	return os.Setenv("GORACE", fmt.Sprintf(`atexit_sleep_ms=0 log_path="%s"`, filepath.Join(WorkDir, "race")))
}

// loggedRaces returns an error that quotes every report, or nil if there is none.
func loggedRaces() error {
	files, err := filepath.Glob(filepath.Join(WorkDir, "race.*"))
	for _, file := range files {
		report, readErr := os.ReadFile(file)
		err = errors.Join(err, readErr, fmt.Errorf("a program had a data race, reported in %s:\n%s", file, report))
	}
	return err
}
