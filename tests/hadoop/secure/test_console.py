"""The console in a browser that has a Kerberos ticket."""

import pytest
from playwright.sync_api import expect

from support.browser import (
    TWO_QUEUES,
    browsing,
    check_audited,
    denial,
    make_each_change,
    meddle,
    meddling_pages,
    notice,
    open_masters_page,
    press,
)
from support.secure.kdc import principal
from support.secure.tokens import Token

pytestmark = pytest.mark.heddle_only


def test_a_ticket_decides_and_an_ams_page_cannot_use_it(site):
    console = f"https://{site.web().address}"
    meddler, victim = site.start_shell(), site.submit("ann")
    meddler.await_start()
    token = Token.parse(site.call("ann", "masterTokenIn", meddler.directory / "tokens"))

    with meddling_pages() as port, browsing(site.realm.kdc.login("admin")) as page:
        site.call(token, "registerMaster", f"http://localhost:{port}/")
        site.await_state(meddler.app, "RUNNING")
        open_masters_page(page, f"{console}/proxy/{meddler.app}/")
        page.get_by_role("link", name="Go on to the page").click()
        page.wait_for_function("() => window.meddle")
        meddle(page, console, victim)
        site.await_state(victim, "ACCEPTED")

        page.goto(f"{console}/cluster/app/{victim}/kill")
        expect(page.locator("#visitor")).to_have_text("Signed in as admin")
        press(page, "Kill the application")
        expect(notice(page)).to_have_text(f"Killed {victim}.")
    record = site.manager.command("audit")["records"][-1]
    by = f"{principal('admin')} (by a ticket, through the console from 127.0.0.1)"
    assert (record["by"], record["what"]) == (by, f"killed {victim}")

    with browsing(site.realm.kdc.login("ann")) as page:
        page.goto(f"{console}/cluster/leader?to=rm2&user.name=admin")
        expect(denial(page)).to_contain_text("user 'ann' is not in yarn.admin.acl")
        expect(denial(page)).to_contain_text("heddle leader transfer rm2")
        page.goto(f"{console}/cluster/app/{meddler.app}/kill")
        press(page, "Kill the application")
        expect(notice(page)).to_have_text(f"Killed {meddler.app}.")


@pytest.fixture
def two_queues(site):
    command, batch = site.manager.command, "yarn.scheduler.capacity.root.batch"
    version = command("config", "show")["version"]
    command("queue", "set", *TWO_QUEUES, f"{batch}.acl_submit_applications=*")
    yield
    site.kill_applications()
    command("queue", "set", f"{batch}.state=STOPPED")
    command("config", "restore", version)


@pytest.mark.usefixtures("two_queues")
def test_an_administrators_ticket_makes_each_change_and_the_owner_gets_to_the_logs(site):
    manager, console = site.manager, f"https://{site.web().address}/cluster"
    job = site.start_shell()
    job.await_start()
    [container] = manager.command("app", "show", job.app)["containers"]
    with browsing(site.realm.kdc.login("ann")) as page:
        page.goto(f"{console}/app/{job.app}")
        with page.expect_navigation():
            page.get_by_role("link", name="logs").first.click()
        assert site.node_web.address in page.url
        expect(page.get_by_role("link", name="prelaunch.out")).to_be_visible()

    heir = next(replica for replica in ["rm1", "rm2"] if replica != manager.leader())
    with browsing(site.realm.kdc.login("admin")) as page:
        made = make_each_change(page, console, job.app, container["node"], heir)
    by = f"{principal('admin')} (by a ticket, through the console from 127.0.0.1)"
    check_audited(manager.command("audit")["records"], made, by)
