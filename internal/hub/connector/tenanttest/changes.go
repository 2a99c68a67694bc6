package tenanttest

// Changed returns a channel that is closed at the next change of any object.
func (t *Tenant) Changed() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed
}
