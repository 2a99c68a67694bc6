apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedServiceClass
metadata:
  name: postgresql
spec:
  family: postgresql
  revision: "1"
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
      backup:
        type: object
        additionalProperties: false
        properties:
          enabled: {type: boolean, default: true}
          schedule:
            description: Five cron fields, in UTC. Defaults to the plan's.
            type: string
          retentionDays:
            description: Days for which a backup is kept. Defaults to the plan's.
            type: integer
            minimum: 1
            maximum: 3650
          store:
            description: A bucket of your own. Not supported on tenant clusters.
            type: object
      expose:
        type: object
        additionalProperties: false
        properties:
          type:
            description: Tenant clusters support internal only.
            enum: [internal, loadbalancer, gateway]
            default: internal
      postgresql:
        type: object
        additionalProperties: false
        properties:
          parameters:
            description: PostgreSQL settings. Those from shared_buffers on restart the instances.
            type: object
            additionalProperties: false
            properties:
              work_mem: {$ref: "#/$defs/setting"}
              maintenance_work_mem: {$ref: "#/$defs/setting"}
              effective_cache_size: {$ref: "#/$defs/setting"}
              log_min_duration_statement: {$ref: "#/$defs/setting"}
              timezone: {$ref: "#/$defs/setting"}
              statement_timeout: {$ref: "#/$defs/setting"}
              idle_in_transaction_session_timeout: {$ref: "#/$defs/setting"}
              archive_timeout: {$ref: "#/$defs/setting"}
              shared_buffers: {$ref: "#/$defs/setting"}
              max_connections: {$ref: "#/$defs/setting"}
              max_worker_processes: {$ref: "#/$defs/setting"}
              max_wal_senders: {$ref: "#/$defs/setting"}
              max_replication_slots: {$ref: "#/$defs/setting"}
              huge_pages: {$ref: "#/$defs/setting"}
              max_prepared_transactions: {$ref: "#/$defs/setting"}
              max_locks_per_transaction: {$ref: "#/$defs/setting"}
    $defs:
      identifier:
        type: string
        pattern: "^[a-z_][a-z0-9_]*$"
        maxLength: 63
        default: app
      setting:
        description: A value as a string, such as "200" or "64MB".
        type: string
        pattern: "^[A-Za-z0-9_+./ -]{1,64}$"
