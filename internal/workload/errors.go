package workload

import (
	"errors"
	"fmt"
)

// RefusalError is an error that is already worded as a diagnostic.
type RefusalError struct {
	Summary string
	Detail  string
}

func (r *RefusalError) Error() string { return r.Summary + ": " + r.Detail }

// Refuse returns a RefusalError. Return several with errors.Join.
func Refuse(summary, detail string) error { return &RefusalError{Summary: summary, Detail: detail} }

// IsGone reports whether the object has been deleted, whether or not another has its name now.
func IsGone(err error) bool {
	return errors.Is(err, ErrGone) || errors.Is(err, ErrReplaced)
}

// UnlessGone drops an error that IsGone accepts.
func UnlessGone(err error) error {
	if IsGone(err) {
		return nil
	}
	return err
}

// SettingError is a value that the user wrote and that cannot be honoured.
type SettingError struct {
	// Attribute is the dotted path in the configuration, such as "boot_disk.size".
	Attribute string
	Reason    string
}

func (e *SettingError) Error() string { return e.Attribute + ": " + e.Reason }

// Invalid returns a SettingError. Return several with errors.Join.
func Invalid(attribute, format string, args ...any) error {
	return &SettingError{Attribute: attribute, Reason: fmt.Sprintf(format, args...)}
}
