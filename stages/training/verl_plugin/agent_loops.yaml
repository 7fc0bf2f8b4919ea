- name: smartsearch
  _target_: stages.training.verl_plugin.group_loop.GroupLoop
