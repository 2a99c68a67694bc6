-- Argo CD's health check for the kinds of services.kube-dc.com. It needs none of Lua's optional libraries.

local status = obj.status or {}

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local function is(conditionType, value)
  return conditions[conditionType] ~= nil and conditions[conditionType].status == value
end

local function health(value, condition)
  return { status = value, message = condition.reason .. ": " .. (condition.message or "") }
end

local byPhase = {
  AwaitingApproval = "Suspended",
  Hibernated = "Suspended",
  Consumed = "Degraded",
  Degraded = "Degraded",
  Failed = "Degraded",
  Refused = "Degraded",
  Retained = "Degraded",
}

if conditions.Ready == nil or (status.observedGeneration or 0) < obj.metadata.generation then
  return { status = "Progressing", message = "The hub has not looked at this generation yet." }
end
if is("Stalled", "True") then
  return health("Degraded", conditions.Stalled)
end
if byPhase[status.phase] ~= nil then
  return health(byPhase[status.phase], conditions.Ready)
end
if is("Reconciling", "True") then
  return health("Progressing", conditions.Reconciling)
end
if is("Ready", "True") then
  -- Reconciled says what an edit waits for, such as the maintenance window.
  return health("Healthy", is("Reconciled", "False") and conditions.Reconciled or conditions.Ready)
end
-- A class or a plan has no work in progress.
if obj.kind == "ManagedServiceClass" or obj.kind == "ManagedServicePlan" then
  return health("Degraded", conditions.Ready)
end
return health("Progressing", conditions.Ready)
