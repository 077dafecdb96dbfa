"""Stored secrets in an item's text. The trackers are test doubles, and no agent needs to run."""

from loops.installation import secrets


def test_a_plain_word_stays_and_the_page_says_that_a_token_was_replaced(team, client):
    secrets.store("db", "postgres")
    secrets.store("deploy", "tok-7Hq29xLm40Za")
    team.hub.add("Add a postgres backend", "Use tok-7Hq29xLm40Za.")
    team.loop()
    [goal] = team.poll()
    assert goal.text == "Add a postgres backend\n\nUse [redacted]."
    client.force_login(team.tower.user())
    assert "the agent does not get the value" in client.get(goal.get_absolute_url()).content.decode()
