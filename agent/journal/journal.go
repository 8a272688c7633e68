// Package journal makes the daemon's logger: zap, writing real fields to the systemd journal.
package journal

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"okenode/probes/result"
)

// UnderSystemd reports whether standard error leads to the journal.
func UnderSystemd() bool {
	connected, _ := journal.StderrIsJournalStream() // an error means that it does not
	return connected
}

// New returns a logger for the journal under systemd, and for standard error elsewhere.
func New() *zap.Logger {
	if UnderSystemd() {
		return zap.New(core{LevelEnabler: zap.InfoLevel})
	}
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.InfoLevel))
}

type core struct {
	zapcore.LevelEnabler
	fields []zapcore.Field
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	return core{c.LevelEnabler, slices.Concat(c.fields, fields)}
}

func (c core) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(e.Level) {
		return checked
	}
	return checked.AddCore(e, c)
}

func (c core) Write(e zapcore.Entry, fields []zapcore.Field) error {
	encoded := zapcore.NewMapObjectEncoder()
	for _, f := range slices.Concat(c.fields, fields) {
		f.AddTo(encoded)
	}
	vars := map[string]string{"SYSLOG_IDENTIFIER": "okenode"}
	for name, value := range encoded.Fields {
		if text := fmt.Sprint(value); text != "" {
			vars[strings.ToUpper(name)] = result.OneLine(text)
		}
	}
	priority := journal.PriInfo
	if e.Level >= zap.ErrorLevel {
		priority = journal.PriErr
	} else if e.Level == zap.WarnLevel {
		priority = journal.PriWarning
	}
	return journal.Send(result.OneLine(e.Message), priority, vars)
}

func (core) Sync() error { return nil }
