package recovery

// Repair spares a test the restore that would call for it.
var Repair = Recovery.repair
