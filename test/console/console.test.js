// What a self-service console does, with nothing but a Project admin's token.
// "make test-console" starts a sandbox and supplies the environment.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CustomObjectsApi, KubeConfig, PatchStrategy, makeInformer, setHeaderOptions } from '@kubernetes/client-node';

const { SERVER, CA_DATA, TOKEN, PROJECT, OTHER_PROJECT, CLUSTER } = process.env;

const config = new KubeConfig();
config.loadFromClusterAndUser({ name: 'management', server: SERVER, caData: CA_DATA }, { name: 'admin', token: TOKEN });
const api = config.makeApiClient(CustomObjectsApi);

const group = 'services.kube-dc.com';
const version = 'v1alpha1';
const apiVersion = `${group}/${version}`;
const inProject = (plural) => ({ group, version, namespace: PROJECT, plural });

// until watches a resource of the Project, and resolves with the first object that matches.
async function until(plural, matches) {
  const path = `/apis/${apiVersion}/namespaces/${PROJECT}/${plural}`;
  const informer = makeInformer(config, path, () => api.listNamespacedCustomObject(inProject(plural)));
  try {
    return await new Promise((resolve, reject) => {
      informer.on('change', (object) => matches(object) && resolve(object));
      informer.on('error', reject);
      informer.start().catch(reject);
    });
  } finally {
    await informer.stop();
  }
}

const holds = (object, type) => object.status?.conditions?.some((c) => c.type === type && c.status === 'True');

test('a Project admin gets from a bare cluster to a running service', async (t) => {
  let offering;
  let plane;

  await t.test('lists the offerings', async () => {
    const { items } = await api.listClusterCustomObject({ group, version, plural: 'serviceofferings' });
    offering = items.find((item) => item.spec.topology.defaultInstances === 1);
    assert.equal(offering.spec.family, 'postgresql');
    assert.ok('database' in offering.spec.parameterSchema.properties);
  });

  await t.test('grants the cluster and watches its plane turn Active', async () => {
    const kdcCluster = { group: 'k8s.kube-dc.com', version: 'v1alpha1', namespace: PROJECT, plural: 'kdcclusters', name: CLUSTER };
    const { uid } = (await api.getNamespacedCustomObject(kdcCluster)).metadata;
    const active = until('dataplanes', (p) => p.spec.cluster.uid === uid && holds(p, 'AcceptingPlacements'));

    await api.createNamespacedCustomObject({
      ...inProject('servicedataplanegrants'),
      body: {
        apiVersion,
        kind: 'ServiceDataPlaneGrant',
        metadata: { name: CLUSTER },
        spec: {
          kdcCluster: { name: CLUSTER, uid },
          families: [offering.spec.family],
          disclosure: 'ProjectCredentialsToClusterAdministrators',
        },
      },
    });
    const annotations = { [`${group}/data-plane`]: 'enabled', [`${group}/families`]: offering.spec.family };
    await api.patchNamespacedCustomObject(
      { ...kdcCluster, body: { metadata: { uid, annotations } } },
      setHeaderOptions('Content-Type', PatchStrategy.MergePatch),
    );

    plane = await active;
    assert.equal(plane.status.phase, 'Active');
    assert.deepEqual(plane.status.conditions.filter((c) => 'message' in c), []);
  });

  const order = (parameters) => ({
    ...inProject('managedservices'),
    body: {
      apiVersion,
      kind: 'ManagedService',
      metadata: { name: 'shop-db' },
      spec: {
        classRef: { name: offering.spec.class },
        planRef: { name: offering.metadata.name },
        placement: { dataPlaneRef: { name: plane.metadata.name } },
        parameters,
      },
    },
  });

  await t.test('learns from a dry run that a form is wrong', async () => {
    const predicted = await api.createNamespacedCustomObject({ ...order({ database: 'Not A Name' }), dryRun: 'All' });
    const accepted = predicted.status.conditions.find((c) => c.type === 'Accepted');
    assert.deepEqual([accepted.status, accepted.reason], ['False', 'ParameterSchemaRejected']);
  });

  await t.test('creates a service and watches it turn Ready', async () => {
    await api.createNamespacedCustomObject(order({ database: 'shop' }));
    const service = await until('managedservices', (s) => holds(s, 'Ready'));
    assert.equal(service.status.dataPlane, plane.metadata.name);
    assert.match(service.status.endpoints[0].addresses[0].host, /\.svc/);
  });

  await t.test("sees neither another Project nor the operator's kinds", async () => {
    await assert.rejects(api.listNamespacedCustomObject({ ...inProject('dataplanes'), namespace: OTHER_PROJECT }), { code: 403 });
    await assert.rejects(api.listClusterCustomObject({ group, version, plural: 'servicedataplanes' }), { code: 403 });
  });
});
