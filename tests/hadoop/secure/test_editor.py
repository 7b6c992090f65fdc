"""Changing the configuration in a browser that has a Kerberos ticket."""

import pytest
from playwright.sync_api import expect

from support.browser import browsing, denial, notice, press
from support.secure.kdc import principal

pytestmark = pytest.mark.heddle_only


def test_only_an_administrators_ticket_tries_an_edit_and_goes_back(site):
    console, key = f"https://{site.web().address}/cluster", "yarn.cluster.max-application-priority"
    before = site.manager.command("config", "show")
    site.manager.command("config", "set", f"{key}=77")
    way_back = f"{console}/configuration/{before['version']}/restore"

    with browsing(site.realm.kdc.login("ann")) as page:
        page.goto(way_back)
        expect(denial(page)).to_contain_text("yarn.admin.acl must name user 'ann'")
        expect(denial(page)).to_contain_text(f"heddle config restore {before['version']}")

    with browsing(site.realm.kdc.login("admin")) as page:
        page.goto(f"{console}/scheduler/edit")
        page.get_by_label("Maximum of root.default").fill("50")
        press(page, "Review")
        expect(page.get_by_role("table", name="Warnings")).to_contain_text("below its guarantee")
        expect(page.locator("#files")).to_contain_text("<value>50</value>")
        page.goto(way_back)
        press(page, "Go back")
        expect(notice(page)).to_contain_text("is now in force")
        expect(page.get_by_role("main")).to_contain_text(f"by {principal('admin')} (by a ticket")
    assert site.manager.command("config", "show")["settings"] == before["settings"]
