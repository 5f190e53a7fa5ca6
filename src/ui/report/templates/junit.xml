{% set run = report.run %}
{% set failures = report.features|selectattr("status", "eq", "blocked")|list|length %}
{% set passed = report.features|selectattr("status", "eq", "verified")|list|length %}
{% set faults = report.needs|selectattr("kind", "eq", "fault")|map(attribute="items")|first or [] %}
{% set broke = 1 if run and run.state in ["failed", "killed"] else 0 %}
<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="aidd">
<testsuite name="{{ report.project }}" tests="{{ report.total + broke + faults|length }}" failures="{{ failures }}" errors="{{ broke + faults|length }}" skipped="{{ report.total - passed - failures }}" time="{{ run.seconds|round(2) if run else 0 }}">
{% if broke %}
<testcase classname="aidd" name="run {{ run.id }}"><error message="{{ run.reason }}"/></testcase>
{% endif %}
{% for fault in faults %}
<testcase classname="aidd" name="{{ fault.subject }}"><error message="{{ fault.reason }}"/></testcase>
{% endfor %}
{% for it in report.features %}
<testcase classname="{{ it.id }}" name="{{ it.title }}" time="{{ it.seconds }}">
{% if it.status == "blocked" %}
<failure message="{{ it.reason or 'blocked' }}">{{ it.failure or "" }}{% if it.branch %}&#10;Work saved on {{ it.branch }}{% endif %}</failure>
{% elif it.status != "verified" %}
<skipped message="{{ it.status|status }}"/>
{% endif %}
{% if it.evidence and it.evidence.verify %}
<system-out>{{ it.evidence.verify.command }}: {{ it.evidence.verify.before }} before, {{ it.evidence.verify.after }} after{% if it.commit %}, in {{ it.commit.id }}{% endif %}</system-out>
{% endif %}
</testcase>
{% endfor %}
</testsuite>
</testsuites>
