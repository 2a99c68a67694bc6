package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// session calls use with a connection of the superuser.
func (s *Server) session(ctx context.Context, use func(*pgx.Conn) error) error {
	return s.sessionIn(ctx, "postgres", use)
}

func (s *Server) sessionIn(ctx context.Context, database string, use func(*pgx.Conn) error) error {
	config, err := pgx.ParseConfig(s.connection())
	if err != nil {
		return err
	}
	config.Database, config.Password = database, s.host.record.Password
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(conn)
}

func ask[T any](ctx context.Context, s *Server, query string, args ...any) (answer T, err error) {
	err = s.session(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, query, args...).Scan(&answer) })
	return answer, err
}

// Ping fails unless the server takes a connection.
func (s *Server) Ping(ctx context.Context) error {
	return s.session(ctx, func(*pgx.Conn) error { return nil })
}

// SystemID tells this database cluster, and its copies, from every other.
func (s *Server) SystemID(ctx context.Context) (string, error) {
	return ask[string](ctx, s, "SELECT system_identifier::text FROM pg_control_system()")
}

// Measure runs a query whose one row has only numbers, and returns them by column.
func (s *Server) Measure(ctx context.Context, query string) (numbers map[string]int64, err error) {
	err = s.session(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT to_json(measured) FROM ("+query+") measured").Scan(&numbers)
	})
	return numbers, err
}

// Install adds an extension to a database, unless it has it.
func (s *Server) Install(ctx context.Context, database, extension string) error {
	return s.sessionIn(ctx, database, func(conn *pgx.Conn) error {
		return generate("SELECT format('CREATE EXTENSION IF NOT EXISTS %I', $1::text)", extension).execute(ctx, conn)
	})
}

// Role is a database user. One without a password cannot log in.
type Role struct {
	Name, Password string
	MemberOf       []string
}

// generator is a query that returns statements. Those cannot take parameters, so the query quotes its own into them.
type generator struct {
	query string
	args  []any
}

func generate(query string, args ...any) generator { return generator{query, args} }

func (g generator) execute(ctx context.Context, conn *pgx.Conn) error {
	rows, _ := conn.Query(ctx, g.query, g.args...) // CollectRows returns the error.
	statements, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Provide makes or updates the roles, and makes the database unless it exists.
func (s *Server) Provide(ctx context.Context, roles []Role, database, owner string) error {
	const createRole = "SELECT format('CREATE ROLE %I', $1::text) WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = $1)"
	steps := []generator{generate(createRole, owner)}
	for _, role := range roles {
		steps = append(steps,
			generate(createRole, role.Name),
			generate("SELECT format('ALTER ROLE %I LOGIN PASSWORD %L', $1::text, nullif($2::text, ''))", role.Name, role.Password),
			generate("SELECT format('GRANT %I TO %I', unnest($1::text[]), $2::text)", role.MemberOf, role.Name))
	}
	steps = append(steps,
		generate("SELECT format('CREATE DATABASE %I OWNER %I', $1::text, $2::text) WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = $1)", database, owner))
	return s.session(ctx, func(conn *pgx.Conn) error {
		for _, step := range steps {
			if err := step.execute(ctx, conn); err != nil {
				return fmt.Errorf("provide the database and its roles: %w", err)
			}
		}
		return nil
	})
}
