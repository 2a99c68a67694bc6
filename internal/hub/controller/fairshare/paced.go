package fairshare

import (
	"context"
	"net/http"
	"time"
)

// pacedWriter slows a Project's watches to its share of bytes. A watch that has begun can no longer be answered with 429.
type pacedWriter struct {
	http.ResponseWriter
	ctx     context.Context
	budgets *Budgets
	payer   string
}

func (w pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w pacedWriter) Write(data []byte) (int, error) {
	w.budgets.Charge(w.payer, len(data))
	if debt := w.budgets.Wait(w.payer); debt > 0 {
		select {
		case <-time.After(debt):
		case <-w.ctx.Done():
			return 0, w.ctx.Err()
		}
	}
	return w.ResponseWriter.Write(data)
}
