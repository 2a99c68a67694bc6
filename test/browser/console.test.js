// The console's main jobs, as each role. The tests are one story, so after a failure the rest are skipped.
import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { Visitor, end, kubectl, psql, start, stop } from './harness.js';

const orders = 'projects/acme-prod/databases/orders-db';
const field = (service, path) => kubectl('get', 'managedservice', service, '-n', 'acme-prod', '-o', `jsonpath=${path}`);
const inTenant = (...args) => kubectl('--context=tenant-acme-prod-db-cluster', '--namespace=default', ...args);

describe('the console', () => {
  let operator, admin, developer, reader, newcomer, failed;
  const step = (name, body) =>
    it(name, async (t) => {
      if (failed) return t.skip();
      failed = true;
      await body().catch(async (error) => {
        t.diagnostic(await Visitor.latest.page.locator('main').innerText());
        throw error;
      });
      failed = false;
    });
  before(async () => {
    await start();
    [operator, admin, developer, reader, newcomer] = await Promise.all([
      Visitor.open(),
      ...['acme-prod-admin', 'acme-prod-developer', 'acme-prod-user', 'globex-dev-admin'].map((context) => Visitor.open('--context', context)),
    ]);
  });
  after(stop);

  step('a user without a Project is told so, and sees one as soon as they may', async () => {
    const stranger = await Visitor.open('--as', 'stranger');
    await stranger.sees('You have no Project yet');
    await stranger.inspect('home-no-project');
    await stranger.go(orders);
    await stranger.sees('Not allowed');
    await stranger.inspect('not-allowed');
    await kubectl('create', 'rolebinding', 'stranger', '-n', 'acme-prod', '--clusterrole=servicehub:project-reader', '--user=stranger');
    await stranger.sees('Your role may not read Events');

    await end(stranger.child);
    await stranger.sees('The connection is lost', 'header');
    await stranger.inspect('offline');
    await stranger.page.close();
  });

  step('an admin grants a cluster, and watches its checks pass', async () => {
    await newcomer.sees('Grant a cluster');
    await newcomer.lacks('acme-prod', 'Operator');
    await newcomer.inspect('home-empty');
    await newcomer.follow('Choose a cluster');
    await newcomer.inspect('clusters-ungranted');
    await newcomer.follow('Grant');
    await newcomer.sees('can read every credential');
    await newcomer.press('Grant cluster');
    await newcomer.sees('Tick the box');
    await newcomer.inspect('grant');
    await newcomer.page.getByLabel('I have read this').check();
    await newcomer.press('Grant cluster');
    await newcomer.sees(/\d+ passed/);
    await newcomer.inspect('clusters-bootstrapping');
    await newcomer.sees(/^Active$/);
    await newcomer.sees(/(\d+) of \1 passed/);
    await newcomer.sees('0 of 24');
    await newcomer.inspect('clusters');
  });

  step('a developer creates a database by keyboard, with a prediction while they type', async () => {
    const { page } = developer;
    await developer.tabTo(developer.link('New database'));
    await developer.leaveBy(() => page.keyboard.press('Enter'));
    await developer.tabTo(page.getByLabel('Name', { exact: true }));
    await page.keyboard.type('billing-db');
    await developer.sees('Cluster db-cluster has room');
    await developer.tabTo(page.getByRole('radio', { name: 'postgresql-tenant-dev' }));
    await page.keyboard.press('ArrowRight');
    await developer.sees('2 to 3');
    await developer.tabTo(page.getByLabel('Disk', { exact: true }));
    await page.keyboard.type('200Gi');
    await developer.sees('This would wait');
    await developer.inspect('new-waits');

    await page.keyboard.press('Control+A');
    await page.keyboard.type('30');
    await developer.leaveBy(() => page.keyboard.press('Enter'));
    await developer.sees('Disk needs a unit');
    assert.equal(await page.getByLabel('Name', { exact: true }).inputValue(), 'billing-db');
    await page.waitForFunction(() => document.activeElement.name === 'storage');
    await developer.inspect('new-error');
    await page.keyboard.press('End');
    await page.keyboard.type('Gi');
    await developer.sees('It will run');
    await developer.tabTo(page.getByText('The YAML, for Git'));
    await page.keyboard.press('Enter');
    await developer.sees('size: 30Gi', '#yaml');
    await developer.inspect('new');

    await developer.tabTo(page.getByRole('button', { name: 'Create database' }));
    await developer.leaveBy(() => page.keyboard.press('Enter'));
    await developer.inspect('database-starting');
    await developer.sees(/^Ready$/, 'h1');
    assert.equal(await field('billing-db', '{.spec.planRef.name} {.spec.storage.size} {.spec.parameters}'), 'postgresql-tenant-ha 30Gi');
  });

  step('a developer connects an application, and runs operations', async () => {
    await developer.follow('Connect an application');
    await developer.fill('Namespace', 'default');
    await developer.sees('The Secret billing-db in namespace default');
    await developer.inspect('bind');
    await developer.press('Create binding');
    await developer.sees(/^Delivered$/);
    assert.equal(await psql('acme-prod/billing-db-default', 'SELECT current_user'), 'app');

    await developer.follow('Switch over');
    await developer.press('Switch over');
    await developer.sees(/^Succeeded$/, '#activity li:has-text("Switchover")');
    await developer.follow('Resize');
    await developer.fill('Disk', '10Gi');
    await developer.sees('This would be refused');
    await developer.inspect('resize-refused');
    await developer.fill('Disk', '40Gi');
    await developer.press('Resize');
    // A section that the user has opened stays open while the page changes around it.
    await developer.page.getByText('Give it to a pod').click();
    await developer.sees(/^Succeeded$/, '#activity li:has-text("Expand storage")');
    await developer.sees('secretKeyRef');
    await developer.sees('40Gi disk', '#settings');
  });

  step('a developer rotates, verifies, restarts and fails over, and removes the binding', async () => {
    const operate = async (label, type, meanwhile) => {
      await developer.follow(label);
      await meanwhile?.();
      await developer.press(label);
      await developer.sees(/^Succeeded$/, `#activity li:has-text("${type}")`);
      await developer.sees(/^Ready$/, 'h1');
    };
    const password = () => inTenant('get', 'secret/billing-db', '-o', 'jsonpath={.data.password}');
    const former = await password();
    await operate('Rotate a password', 'Rotate credentials');
    assert.notEqual(await password(), former);

    await developer.sees(/^Restorable$/, '#backups');
    await operate('Verify a backup', 'Verify backup');
    await developer.sees(/^Verified$/, '#backups');
    await operate('Restart', 'Restart');

    const primary = await field('billing-db', '{.status.engineDetails.currentPrimary}');
    await operate('Fail over', 'Failover', async () => {
      await developer.sees('Every commit that the standby does not have is lost');
      await developer.confirm('billing-db');
      await developer.inspect('failover');
    });
    await kubectl('wait', 'managedservice/billing-db', '-n', 'acme-prod', '--timeout=2m', `--for=jsonpath={.status.engineDetails.currentPrimary}=billing-db-${primary.endsWith('1') ? 2 : 1}`);

    await developer.follow('Remove binding billing-db-default');
    await developer.confirm('billing-db-default');
    await developer.inspect('unbind');
    await developer.press('Delete binding');
    await developer.sees('No application is connected');
    await inTenant('wait', 'secret/billing-db', '--for=delete', '--timeout=2m');
  });

  step("an edit of the settings keeps another's edit, and shows text as text", async () => {
    const markup = '"><img src=x onerror=alert(1)>';
    await developer.follow('Edit settings');
    await kubectl('patch', 'managedservice', 'billing-db', '-n', 'acme-prod', '--type=merge', '-p', '{"spec": {"deletionProtection": true}}');
    await developer.page.getByText('PostgreSQL parameters').click();
    await developer.fill('work_mem', markup);
    await developer.press('Save settings');
    await developer.sees('This would be refused');
    assert.equal(await developer.page.getByLabel('work_mem', { exact: true }).inputValue(), markup);
    assert.equal(await developer.page.locator('main img').count(), 0);
    await developer.inspect('settings');
    await developer.fill('work_mem', '8MB');
    await developer.page.locator('summary', { hasText: /^Database$/ }).click();
    await developer.page.getByLabel('pg_trgm').check();
    await developer.press('Save settings');
    await developer.sees('8MB', '#settings');
    assert.equal(await field('billing-db', '{.spec.deletionProtection} {.spec.parameters}'), 'true {"extensions":["pg_trgm"],"postgresql":{"parameters":{"work_mem":"8MB"}}}');
  });

  step('a developer restores to a moment on the timeline, and moves the applications', async () => {
    const [moment] = (await psql('acme-prod/orders-db', "SELECT extract(epoch FROM next)::bigint FROM date_trunc('second', now() + '1s') next, pg_sleep_until(next + '1s')", 'DELETE FROM orders')).split('\n');
    await developer.go(orders);
    await developer.follow('Back up now');
    await developer.press('Back up now');
    await developer.sees(/^Succeeded$/, '#activity');
    await developer.page.waitForFunction((moment) => Number(document.getElementById('moment')?.max) >= moment, Number(moment));
    await developer.page.getByLabel('Moment to restore').fill(moment);
    await developer.inspect('database');
    await developer.press('Restore to');
    await developer.sees(`as of ${new Date(moment * 1000).toISOString().replace('T', ' ').replace('.000Z', ' UTC')}`);
    await developer.inspect('restore');
    await developer.press('Restore');
    await developer.follow('orders-db-restored');
    await developer.sees(/^Ready$/, 'h1');
    await developer.inspect('database-restored');
    await developer.follow('Move the applications here');
    await developer.page.getByLabel('I have read this').check();
    await developer.press('Move applications');
    await developer.sees(/^Delivered$/);
    assert.equal(await psql('acme-prod/orders-db', 'SELECT count(*) FROM orders'), '3');
  });

  step('a developer restores in place, and hibernates', async () => {
    await developer.go(`${orders}/restore-in-place`);
    await developer.choose('A backup');
    await developer.sees('in place, as of backup');
    await developer.page.getByLabel('Backup', { exact: true }).selectOption({ index: 0 });
    await developer.confirm('orders-db');
    await developer.inspect('restore-in-place');
    await developer.press('Replace the data');
    await developer.sees(/^Succeeded$/, '#activity li:has-text("Restore in place")');
    await developer.sees(/^Ready$/, 'h1');
    await developer.follow('Hibernate');
    await developer.press('Hibernate');
    await developer.sees(/^Hibernated$/, 'h1');
    await developer.inspect('database-hibernated');
    await developer.follow('Resume');
    await developer.press('Resume');
    await developer.sees(/^Ready$/, 'h1');
  });

  step('a database that waits is mended in its settings', async () => {
    await newcomer.go('projects/globex-dev/new');
    await newcomer.fill('Name', 'large-db');
    await newcomer.choose('postgresql-tenant-ha');
    await newcomer.fill('Disk', '200Gi');
    await newcomer.settled();
    await newcomer.page.getByLabel('let it wait').check();
    await newcomer.press('Create database');
    await newcomer.sees('Reservation rejected', '#why');
    await newcomer.inspect('database-waiting');
    await newcomer.follow('Edit settings');
    await newcomer.fill('Disk', '20Gi');
    await newcomer.sees('storage.size: 200Gi → 20Gi');
    await newcomer.press('Save settings');
    await newcomer.sees('Health');
  });

  step('a reader sees the state, and no control', async () => {
    await reader.follow('billing-db');
    await reader.sees('Expand storage');
    await reader.lacks('Connect an application', 'Edit settings', 'Delete database', 'Back up now', /^Restore/, 'Operator');
    assert.equal(await reader.page.locator('main button:not([data-copy])').count(), 0);
    await reader.inspect('database-reader');
    for (const visitor of [reader, developer]) {
      await visitor.go('projects/acme-prod/clusters');
      await visitor.sees('Capacity reserved');
      await visitor.lacks('Withdraw');
    }
    await reader.go(`${orders}/delete`);
    await reader.sees('Your role does not allow this');
    await reader.go('');
    await reader.lacks('New database');
  });

  step('a deletion asks for the name, and an admin adopts or frees what it has kept', async () => {
    await developer.go(`${orders}/delete`);
    await developer.confirm('orders');
    await developer.press('Delete database');
    await developer.sees('Type orders-db to confirm');
    await developer.inspect('delete');
    await developer.confirm('orders-db');
    await developer.press('Delete database');
    await developer.sees('its instance may still run');
    await developer.lacks('Restore it');
    await developer.inspect('database-deleted');
    await developer.follow('Held');
    await developer.sees('An admin of the Project can adopt it');
    await reader.sees('It runs unmanaged');

    await admin.go('projects/acme-prod/held');
    await admin.inspect('held');
    await admin.follow('Adopt');
    await admin.press('Adopt');
    await admin.sees(/^Ready$/, 'h1');
    await admin.follow('Delete database');
    await admin.confirm('orders-db');
    await admin.press('Delete database');
    await admin.follow('Adopt or free it');
    await admin.follow('Destroy and free');
    // A name that was typed for one policy confirms no other, even if the form is sent before its preview.
    await admin.confirm('orders-db');
    await admin.leaveBy(() =>
      admin.page.getByRole('radio', { name: 'Destroy (Delete)' }).evaluate((radio) => {
        radio.checked = true;
        radio.form.requestSubmit();
      }),
    );
    await admin.sees('Type orders-db to confirm');
    await admin.sees('with no final backup', '#forecast');
    await admin.confirm('orders-db');
    await admin.inspect('free');
    await admin.press('Destroy and free');
    await admin.follow('Held');
    await admin.sees('Nothing is held');
    await admin.sees('Destroyed', '#ended');
  });

  step('a developer cancels an upgrade, and an operator approves the next', async () => {
    const upgrade = async () => {
      await developer.follow('Upgrade');
      await developer.confirm('orders-db-restored');
      await developer.inspect('upgrade');
      await developer.press('Upgrade');
      await developer.sees('Awaiting approval', '#activity');
    };
    await developer.go('projects/acme-prod/databases/orders-db-restored');
    await upgrade();
    await developer.follow('Cancel', '#activity');
    await developer.press('Cancel the operation');
    await developer.sees(/^Cancelled$/, '#activity');
    await operator.follow('Operator');
    await operator.sees('No operation waits for you');

    await upgrade();
    await developer.inspect('database-approval');
    await operator.sees('Major upgrade', '#approvals');
    await operator.inspect('operator');
    await operator.follow('Review');
    await operator.press('Approve');
    await developer.sees(/^Succeeded$/, '#activity li:has-text("Major upgrade")');
  });

  step('an admin withdraws a cluster, sees the countdown, and reinstates it', async () => {
    await admin.follow('Clusters');
    await admin.follow('Withdraw');
    await admin.sees('Services on it: billing-db, orders-db-restored');
    await admin.confirm('db-cluster');
    await admin.press('Withdraw cluster');
    await admin.sees(/^2 d 23:\d\d:\d\d$/);
    await admin.inspect('clusters-revoking');
    await operator.go('');
    await operator.sees('its grace period is running');
    await operator.inspect('home-trouble');
    await admin.follow('Reinstate');
    await admin.page.getByLabel('I have read this').check();
    await admin.press('Reinstate cluster');
    await admin.sees(/^Active$/);
    await admin.follow('Databases', '.tabs');
    await admin.sees('2 of 2 databases ready');
    await admin.inspect('project');
  });

  step('an operator resolves the instance of a lost cluster', async () => {
    await kubectl('patch', 'servicedataplane', await field('billing-db', '{.status.dataPlane}'), '--type=merge', '-p', '{"spec": {"declareLost": "test"}}');
    await operator.follow('Operator');
    await operator.sees('Remote outcome unknown', 'tr:has-text("billing-db")');
    await operator.inspect('operator-unresolved');
    await operator.follow('Resolve', 'tr:has-text("billing-db")');
    await operator.choose('Accepted unresolved');
    await operator.fill('Reason', 'The tenant has agreed.');
    await operator.confirm('billing-db');
    await operator.inspect('resolve');
    await operator.press('Record the ruling');
    await admin.follow('Held');
    await admin.sees('it may still run in db-cluster', '#ended');
    await admin.follow('Clusters');
    await admin.sees('Plane lost');
    await admin.inspect('clusters-lost');
  });

  step('an admin keeps the data of a deletion that waits', async () => {
    await kubectl('delete', 'servicedataplanegrants', '--all', '-n', 'globex-dev');
    await newcomer.sees('Data plane revoking', '#why');
    await newcomer.follow('Delete database');
    await newcomer.choose('Destroy (Delete)');
    await newcomer.sees('This would wait');
    await newcomer.confirm('large-db');
    await newcomer.page.getByLabel('let it wait').check();
    await newcomer.press('Delete database');
    await newcomer.follow('Keep the data');
    await newcomer.confirm('large-db');
    await newcomer.inspect('keep');
    await newcomer.press('Keep the data');
    await newcomer.sees('its instance may still run');
    assert.equal(await kubectl('get', 'dispositions', '-n', 'globex-dev', '-o', 'jsonpath={.items[*].status.outcome}'), 'Retained');
  });
});
