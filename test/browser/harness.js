// Runs the sandbox and the plugin as a user would, and gives each role a page in Chromium.
import assert from 'node:assert/strict';
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import axe from 'axe-core';
import { chromium } from 'playwright-core';

const bin = fileURLToPath(new URL('../../bin', import.meta.url));
const dir = mkdtempSync(join(tmpdir(), 'servicehub-browser-'));
const env = { ...process.env, KUBECONFIG: join(dir, 'kubeconfig'), PATH: `${join(dir, 'bin')}:${process.env.PATH}` };

// patience is how long anything may take on a small, busy machine.
const patience = 120_000;
const desktop = { width: 1280, height: 800 };
const phone = { width: 360, height: 740 };

const children = [];
let browser, sandboxAddress;

// serve starts a program, and returns the console's address once it has printed one.
function serve(program, ...args) {
  const child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
  children.push(child);
  return new Promise((resolve, reject) => {
    let output = '';
    const read = (data) => {
      const address = (output += data).match(/(http:\/\/127\.0\.0\.1:\S+token=\w+)\n/);
      if (address) resolve({ address: address[1], child });
    };
    setTimeout(() => reject(new Error(`${program} has printed no address:\n${output}`)), 3 * patience).unref();
    child.stdout.on('data', read);
    child.stderr.on('data', read);
    child.on('error', reject).on('exit', (code) => reject(new Error(`${program} exited with ${code}:\n${output}`)));
  });
}

export async function start() {
  const flags = [`--dir=${dir}`, `--crd-dir=${process.env.SERVICEHUB_CRD_DIR ?? ''}`, `--kubernetes-version=${process.env.SERVICEHUB_KUBERNETES_VERSION ?? ''}`];
  ({ address: sandboxAddress } = await serve(join(bin, 'sandbox'), 'up', ...flags));
  const executablePath = process.env.CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium || command -v chromium-browser'], { encoding: 'utf8' }).trim();
  browser = await chromium.launch({ executablePath, args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'] });
}

export async function end(child) {
  if (child.exitCode === null && child.kill('SIGTERM')) await once(child, 'exit');
}

export async function stop() {
  await browser?.close();
  for (const child of children.reverse()) await end(child);
  rmSync(dir, { recursive: true });
}

const run = async (program, args) => (await promisify(execFile)(program, args, { env, timeout: patience })).stdout.trim();

export const kubectl = (...args) => run('kubectl', args);

export const psql = (binding, ...statements) =>
  run(join(bin, 'sandbox'), ['psql', '--dir', dir, binding, '--', '-XqAt', '--set=ON_ERROR_STOP=1', ...statements.flatMap((statement) => ['-c', statement])]);

// A Visitor is one user's browser tab.
export class Visitor {
  // errors are what the browser has complained of, such as a breach of the content policy.
  errors = [];

  // latest is the visitor who has last looked for a text. After a failure, their page says most.
  static latest;

  // open takes the flags of kubectl. Without any, it uses the address that the sandbox has printed.
  static async open(...flags) {
    const visitor = new Visitor();
    const { address, child } = flags.length ? await serve('kubectl', 'dataplane', 'console', '--no-browser', ...flags) : { address: sandboxAddress };
    const page = await (await browser.newContext({ viewport: desktop })).newPage();
    page.setDefaultTimeout(patience);
    page.on('pageerror', (error) => visitor.errors.push(error.message));
    page.on('console', (message) => message.type() === 'error' && !message.text().startsWith('Failed to load resource') && visitor.errors.push(message.text()));
    page.on('request', (request) => request.url().startsWith(new URL(address).origin) || visitor.errors.push(`a request for ${request.url()}`));
    await page.goto(address);
    return Object.assign(visitor, { page, child, root: page.url() });
  }

  go = (path) => this.page.goto(this.root + path);
  link = (name, within = 'body') => this.page.locator(within).getByRole('link', { name, exact: true }).first();
  follow = (name, within) => this.leaveBy(() => this.link(name, within).click());
  fill = (label, text) => this.page.getByLabel(label, { exact: true }).fill(text);
  choose = (name) => this.page.getByRole('radio', { name }).check();
  sees = (text, within = 'main') => (Visitor.latest = this).page.locator(within).getByText(text).first().waitFor();

  // A preview that is under way may move the button, or replace the confirmation.
  settled = () => this.page.waitForFunction(() => !document.querySelector('[aria-busy]'));

  async press(name) {
    await this.settled();
    await this.leaveBy(() => this.page.getByRole('button', { name }).click());
  }

  async confirm(name) {
    await this.settled();
    await this.page.getByLabel('To confirm').fill(name);
  }

  async leaveBy(action) {
    await Promise.all([this.page.waitForEvent('load'), action()]);
  }

  async lacks(...links) {
    for (const name of links) assert.equal(await this.link(name).count(), 0, `the page has the link ${name}`);
  }

  // tabTo moves the focus with the keyboard alone.
  async tabTo(locator) {
    for (let presses = 0; !(await locator.evaluate((element) => element === document.activeElement)); presses++) {
      assert.ok(presses < 50, `the keyboard does not reach ${locator}`);
      await this.page.keyboard.press('Tab');
    }
  }

  // inspect checks the page as it is: in light on a desktop, and in dark on a phone.
  async inspect(name) {
    const { page } = this;
    await this.settled();
    await page.evaluate(axe.source);
    for (const [colorScheme, viewport] of [['dark', phone], ['light', desktop]]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize(viewport);
      const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ['violations'] }));
      const found = violations.filter(({ impact }) => impact !== 'minor').map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
      if (process.env.SCREENSHOTS) await this.#picture(join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`));
      assert.deepEqual(found, [], `${name}, ${colorScheme}`);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width, `${name} scrolls sideways`);
    }
    assert.deepEqual(this.errors, []);
  }

  async #picture(path) {
    const focused = await this.page.evaluateHandle(() => document.activeElement);
    await focused.evaluate((element) => element.blur() ?? window.scrollTo(0, 0));
    await this.page.screenshot({ path, fullPage: true, caret: 'initial' });
    await focused.evaluate((element) => element.focus());
  }
}
