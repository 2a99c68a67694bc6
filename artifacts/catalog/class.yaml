apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedServiceClass
metadata:
  name: postgresql
spec:
  family: postgresql
  revision: "2"
  createOnlyParameters: [database, owner, readonlyRole, backup.store]
  credentialInputs: [backup.store]
  parameterSchema:
    type: object
    additionalProperties: false
    properties:
      database:
        description: Name of the application's database.
        $ref: "#/$defs/identifier"
        not: {enum: [postgres, template0, template1]}
      owner:
        description: Role that owns the database.
        $ref: "#/$defs/identifier"
        not: {pattern: "^(postgres$|streaming_replica$|public$|none$|pg_|cnpg_)"}
      readonlyRole:
        description: Also create a role that can read every table.
        type: boolean
        default: true
      extensions:
        description: >-
          Extensions to install in the database; vector is pgvector. One that
          is taken off the list stays installed, with all that depends on it.
        type: array
        maxItems: 64
        items:
          type: string
          enum: [btree_gin, btree_gist, citext, cube, fuzzystrmatch, hstore, intarray, ltree, pg_trgm, pgcrypto, tablefunc, unaccent, uuid-ossp, vector]
      backup:
        description: Base backups and the archive of the write-ahead log.
        type: object
        additionalProperties: false
        properties:
          enabled:
            description: Take backups, and archive the write-ahead log.
            type: boolean
            default: true
          schedule:
            description: Five cron fields, in UTC. Defaults to the plan's.
            type: string
          retentionDays:
            description: Days for which a backup is kept. Defaults to the plan's.
            type: integer
            minimum: 1
            maximum: 3650
          verifyEveryDays:
            description: Days between two trial restores of the newest backup. 0, the default, is never.
            type: integer
            minimum: 0
            maximum: 3650
          store:
            description: A bucket of your own. Not supported on tenant clusters.
            type: object
      expose:
        description: Where the service can be reached from.
        type: object
        additionalProperties: false
        properties:
          type:
            description: Tenant clusters support internal only.
            enum: [internal, loadbalancer, gateway]
            default: internal
      postgresql:
        description: The PostgreSQL server's configuration.
        type: object
        additionalProperties: false
        properties:
          parameters:
            description: >-
              PostgreSQL settings, with PostgreSQL's own units and ranges. They must fit the service's
              memory and number of instances. A change to one with x-restarts restarts the instances.
            type: object
            additionalProperties: false
            properties:
              # Memory.
              shared_buffers: {$ref: "#/$defs/blocks", x-restarts: true}
              effective_cache_size: {$ref: "#/$defs/blocks"}
              work_mem: {$ref: "#/$defs/kilobytes"}
              maintenance_work_mem: {$ref: "#/$defs/kilobytes"}
              temp_buffers: {$ref: "#/$defs/blocks"}
              temp_file_limit: {$ref: "#/$defs/kilobytes"}
              huge_pages: {$ref: "#/$defs/word", description: "One of off, try.", x-restarts: true}
              # Connections and processes.
              max_connections: {$ref: "#/$defs/count", x-restarts: true}
              max_worker_processes: {$ref: "#/$defs/count", x-restarts: true}
              max_wal_senders: {$ref: "#/$defs/count", x-restarts: true}
              max_replication_slots: {$ref: "#/$defs/count", x-restarts: true}
              max_prepared_transactions: {$ref: "#/$defs/count", x-restarts: true}
              max_locks_per_transaction: {$ref: "#/$defs/count", x-restarts: true}
              # Sessions and the archive.
              timezone: {$ref: "#/$defs/timeZone"}
              statement_timeout: {$ref: "#/$defs/milliseconds"}
              lock_timeout: {$ref: "#/$defs/milliseconds"}
              deadlock_timeout: {$ref: "#/$defs/milliseconds"}
              idle_in_transaction_session_timeout: {$ref: "#/$defs/milliseconds"}
              archive_timeout: {$ref: "#/$defs/seconds"}
              # The planner.
              random_page_cost: {$ref: "#/$defs/factor"}
              seq_page_cost: {$ref: "#/$defs/factor"}
              effective_io_concurrency: {$ref: "#/$defs/count"}
              default_statistics_target: {$ref: "#/$defs/count"}
              from_collapse_limit: {$ref: "#/$defs/count"}
              join_collapse_limit: {$ref: "#/$defs/count"}
              max_parallel_workers: {$ref: "#/$defs/count"}
              max_parallel_workers_per_gather: {$ref: "#/$defs/count"}
              max_parallel_maintenance_workers: {$ref: "#/$defs/count"}
              jit: {$ref: "#/$defs/boolean"}
              plan_cache_mode: {$ref: "#/$defs/word", description: "One of auto, force_generic_plan, force_custom_plan."}
              # Autovacuum.
              autovacuum_max_workers: {$ref: "#/$defs/count", x-restarts: true}
              autovacuum_work_mem: {$ref: "#/$defs/kilobytes"}
              autovacuum_naptime: {$ref: "#/$defs/seconds"}
              autovacuum_vacuum_threshold: {$ref: "#/$defs/count"}
              autovacuum_vacuum_insert_threshold: {$ref: "#/$defs/count"}
              autovacuum_analyze_threshold: {$ref: "#/$defs/count"}
              autovacuum_vacuum_scale_factor: {$ref: "#/$defs/factor"}
              autovacuum_vacuum_insert_scale_factor: {$ref: "#/$defs/factor"}
              autovacuum_analyze_scale_factor: {$ref: "#/$defs/factor"}
              autovacuum_vacuum_cost_delay: {$ref: "#/$defs/milliseconds"}
              autovacuum_vacuum_cost_limit: {$ref: "#/$defs/count"}
              # Logging.
              log_min_duration_statement: {$ref: "#/$defs/milliseconds"}
              log_autovacuum_min_duration: {$ref: "#/$defs/milliseconds"}
              log_temp_files: {$ref: "#/$defs/kilobytes"}
              log_statement: {$ref: "#/$defs/word", description: "One of none, ddl, mod, all."}
              log_checkpoints: {$ref: "#/$defs/boolean"}
              log_connections: {$ref: "#/$defs/boolean"}
              log_disconnections: {$ref: "#/$defs/boolean"}
              log_lock_waits: {$ref: "#/$defs/boolean"}
              track_io_timing: {$ref: "#/$defs/boolean"}
    $defs:
      identifier:
        type: string
        pattern: "^[a-z_][a-z0-9_]*$"
        maxLength: 63
        default: app
      blocks:
        description: A size such as 512MB, in B, kB, MB, GB or TB. A bare number counts blocks of 8kB.
        type: [string, number]
        maxLength: 64
      kilobytes:
        description: A size such as 64MB, in B, kB, MB, GB or TB. A bare number is in kB.
        type: [string, number]
        maxLength: 64
      milliseconds:
        description: A time such as 30s, in us, ms, s, min, h or d. A bare number is in ms.
        type: [string, number]
        maxLength: 64
      seconds:
        description: A time such as 5min, in us, ms, s, min, h or d. A bare number is in seconds.
        type: [string, number]
        maxLength: 64
      count:
        description: A whole number.
        type: [string, number]
        maxLength: 64
      factor:
        description: A number, such as 1.1.
        type: [string, number]
        maxLength: 64
      boolean:
        description: On or off.
        type: [string, boolean, number]
        maxLength: 64
      word:
        type: [string, boolean]
        maxLength: 64
      timeZone:
        description: A zone of the tz database, such as Europe/Paris.
        type: [string, number]
        maxLength: 64
