package recovery

// Repair lets a test run the repairs without restoring etcd.
var Repair = Recovery.repair
